# A new network, given by `architecture`, learns the masks that from_model gives the target, and the source's own.
method_name: distill
distill_steps: $@source_steps + @adapt_steps
keep_source: true
blueprint#start: null
method#teacher: {_target_: monai_adaseg.models.load_teacher, model: "@start"}
method#source_steps: 0
method#adapt_steps: "@distill_steps"
method#adapt_lr_factor: "@source_schedule"
review#starts_trained: false
