_target_: torch.optim.SGD
