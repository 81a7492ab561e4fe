"""AdaBoost on arrays: one loop, three algorithms and two kinds of weak learner."""

from fitpath.solvers.trees.booster import AdaBoostSolver

__all__ = ["AdaBoostSolver"]
