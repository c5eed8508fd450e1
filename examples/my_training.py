"""A LightningModule and a callback of your own. docs/extending.md explains both.

They are apart from my_parts.py, so that a saved model which uses only that file predicts without importing Lightning.
Run them from the project's folder:

    python train.py features=logmel views=city model._target_=examples.my_training.SgdMvLDAN model.momentum=0.8
    python train.py features=logmel views=city model=mvldan callbacks.norm._target_=examples.my_training.GradientNorm
"""

import pytorch_lightning as lightning
import torch

import sceneviews


class SgdModule(sceneviews.MvLDANModule):
    """A LightningModule: ours, with one hook replaced."""

    def __init__(self, widths, classes, momentum=0.9, **settings):
        super().__init__(widths, classes, **settings)

    def configure_optimizers(self):
        settings = self.hparams
        return torch.optim.SGD(
            self.parameters(), settings.learning_rate, settings.momentum, weight_decay=settings.weight_decay
        )


class SgdMvLDAN(sceneviews.MvLDAN):
    """The estimator that trains `SgdModule`, and so the name to give to train.py."""

    momentum: float = 0.9

    def _module(self, classes, **settings):
        loss_settings = {"cross_weight": self.cross_weight, "ridge": self.ridge, "margin": self.margin}
        return SgdModule(classes=classes, momentum=self.momentum, **loss_settings, **settings)


class GradientNorm(lightning.Callback):
    """A callback: logs each epoch's mean length of the gradient."""

    def on_before_optimizer_step(self, trainer, module, optimizer):
        gradients = [weight.grad for weight in module.parameters() if weight.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients)
        module.log("gradient_norm", norm, on_step=False, on_epoch=True, batch_size=1)
