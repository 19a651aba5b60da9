"""A few steps under Lightning or Transformers. With a second argument, rank 0 alone does something collective."""

import datetime
import os
import sys

import torch
from results import print_results

ALONE = len(sys.argv) > 2 and os.environ["RANK"] == "0"
TIMEOUT = datetime.timedelta(seconds=15 if len(sys.argv) > 2 else 120)


def train_with_lightning():
    import lightning
    from lightning.pytorch.strategies import DDPStrategy

    class Line(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(3, 1)

        def training_step(self, batch):
            loss = self.layer(batch).square().mean()
            self.log("loss", loss, sync_dist=True)
            return loss

        def on_train_epoch_end(self):
            if ALONE:
                self.trainer.save_checkpoint("alone.ckpt")  # the checkpoint

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    strategy = DDPStrategy(timeout=TIMEOUT)
    trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy=strategy, max_epochs=2, logger=False)
    model = Line()
    trainer.fit(model, torch.utils.data.DataLoader(torch.rand(16, 3), 2))
    print_results(model.parameters())


def train_with_transformers():
    import transformers

    class EvaluateAlone(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **kwargs):
            control.should_evaluate |= ALONE and state.global_step == 3

    torch.distributed.init_process_group("gloo", timeout=TIMEOUT)
    config = transformers.GPT2Config(vocab_size=16, n_positions=4, n_embd=8, n_layer=2, n_head=2)
    model = transformers.GPT2LMHeadModel(config)
    rows = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(16, (32, 4))]
    arguments = transformers.TrainingArguments(
        "out",
        use_cpu=True,
        ddp_backend="gloo",
        max_steps=6,
        per_device_train_batch_size=2,
        eval_strategy="steps",
        eval_steps=5,
        report_to=[],
    )
    transformers.Trainer(model, arguments, train_dataset=rows, eval_dataset=rows, callbacks=[EvaluateAlone()]).train()
    print_results(model.parameters())


torch.manual_seed(0)
{"lightning": train_with_lightning, "transformers": train_with_transformers}[sys.argv[1]]()
