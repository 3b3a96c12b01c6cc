# An averaged teacher labels the target, the labels are made to fit the priors, and the network learns them.
# It is the default, so train.yaml holds its settings.
method_name: self_training
