# For torchrun, after any other overlay. After inference.yaml it shares the files among the processes.
process_group: {_target_: monai_adaseg.hardware.join_process_group, device: "@device"}
initialize:
  - "@process_group"
finalize:
  - $torch.distributed.destroy_process_group()
