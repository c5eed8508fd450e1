"""A model and an embedder as a researcher first writes them, with dropout and unseeded weights."""

import pytest
import pytorch_lightning as lightning
import torch
from support import RATE, make_embeddings, planted_views, read_rows, scene, train, train_refusal
from torch import nn

import sceneviews


class Module(lightning.LightningModule):
    def __init__(self, networks):
        super().__init__()
        self.networks = networks

    def training_step(self, batch, number):
        pairs = zip(self.networks, batch.views, strict=True)
        loss = sum(nn.functional.cross_entropy(network(view), batch.labels) for network, view in pairs)
        self.log("own loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 1e-2)


class Dropping(sceneviews.MultiViewModel):
    uses_trainer = True

    def _fit(self, train, validation, training):
        layers = [nn.Sequential(nn.Dropout(0.5), nn.Linear(view.shape[1], train.classes)) for view in train.views]
        self.networks_ = nn.ModuleList(layers)
        trainer = self.trainer(training, max_epochs=1, log_every_n_steps=1)
        trainer.fit(Module(self.networks_), sceneviews.PairedViews(train.views, train.labels))
        self.epochs_ = trainer.current_epoch

    def _project(self, rows, number):
        return self.networks_[number](rows)


class Unaware(Dropping):
    uses_trainer = False


class RandomFilters(sceneviews.Embedder):
    def load(self):
        network = nn.Sequential(nn.Unflatten(1, (1, -1)), nn.Conv1d(1, 4, 9), nn.AdaptiveMaxPool1d(1), nn.Flatten())
        network.sample_rate = RATE
        return network


def test_the_runs_trainer_reaches_it_and_its_results_repeat():
    typed = make_embeddings(), "model=none", f"model._target_={__name__}.Dropping", "trainer.max_epochs=3"
    first, second = train(*typed), train(*typed)
    assert first.predictions == second.predictions
    model, rows = sceneviews.load(first.folder, trust=True), torch.ones(2, 16)
    assert model.saved.pipeline.projection.model.epochs_ == 3
    assert model.predict(rows)[0].probabilities == model.predict(rows)[1].probabilities
    assert any("own loss" in column for column in read_rows(first.folder / "logs/metrics.csv")[0])


def test_a_module_can_be_tested_on_a_users_loader():
    views, labels = planted_views(views=2)
    batch = [torch.tensor(view).float() for view in views], torch.tensor(labels)
    module = sceneviews.MvLDANModule(widths=[12, 12], classes=4)
    trainer = lightning.Trainer(logger=False, accelerator="cpu", enable_progress_bar=False)
    (found,) = trainer.test(module, torch.utils.data.DataLoader([batch], batch_size=None), verbose=False)
    assert found["test_loss"] == pytest.approx(module.loss(module(batch[0]), batch[1]).item(), rel=1e-4)


def test_trainer_settings_are_refused_unless_the_model_takes_them():
    typed = "model=none", f"model._target_={__name__}.Unaware", "trainer.max_epochs=3"
    assert "uses_trainer = True" in train_refusal(make_embeddings(), *typed)


def test_an_embedder_with_random_weights_gets_the_same_ones_each_time():
    assert RandomFilters()(scene(300, 0), RATE).equal(RandomFilters()(scene(300, 0), RATE))
