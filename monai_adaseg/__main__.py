import sys

from monai_adaseg.cli import main

sys.exit(main())
