from torch import nn


class Net(nn.Sequential):
    def __init__(self, n_inputs, n_outputs, hidden):
        super().__init__(nn.Linear(n_inputs, hidden), nn.Tanh(), nn.Linear(hidden, n_outputs))
