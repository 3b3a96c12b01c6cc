import runpy
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def test_the_page_is_current():
    page = runpy.run_path(str(DOCS / "make_api.py"))["render"]()
    assert "`SizeConstraintLoss(" in page
    assert "- `__call__(image)`: The class indices" in page
    is_current = page == (DOCS / "api.md").read_text(encoding="utf-8")
    assert is_current, "A public name or its docstring has changed. Run: python docs/make_api.py"
