"""The linear models that conf/model/ names."""

from fitpath.trainers.linear.trainer import LinearTrainer


class ElasticNetTrainer(LinearTrainer):
    """Regression with the penalty l1_ratio * |w|_1 + (1 - l1_ratio) / 2 * |w|^2."""

    task = "regression"


class _FixedRatioTrainer(ElasticNetTrainer):
    def list_used_keys(self) -> set[str]:
        return super().list_used_keys() - {"model.l1_ratio"}


class RidgeTrainer(_FixedRatioTrainer):
    """Regression with the penalty |w|^2 / 2."""

    l1_ratio = 0.0


class LassoTrainer(_FixedRatioTrainer):
    """Regression with the penalty |w|_1."""

    l1_ratio = 1.0


class OLSTrainer(RidgeTrainer):
    """Regression without a penalty."""

    lam = 0.0

    def list_used_keys(self) -> set[str]:
        return super().list_used_keys() - {"model.lam"}


class LogisticTrainer(LinearTrainer):
    """Binary or multinomial logistic regression, with the elastic net's penalty."""

    task = "classification"
