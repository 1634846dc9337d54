"""Our model beside LambdaMART and DIN, on one split of an imported log.

    python -m tests.benchmarks.quality --home DIR --since TIME [--seeds N]

All three stop early on the same validation period, are then fitted to it too, and are scored on the same
pages. LambdaMART gets every number that our model gets, so it is a hard baseline. DIN gets what it is made
for: ids and the history of each.
"""

import argparse
import math
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import torch

from dwellrank_model.evaluation import metrics
from dwellrank_model.progress import silent
from dwellrank_model.settings import Settings
from dwellrank_model.training.fitting import fit, predict, refit
from dwellrank_model.training.samples import Samples
from dwellrank_server import settings as server
from dwellrank_server.commands.options import parse_time
from dwellrank_server.learning.training_log import read_log
from dwellrank_server.store.database import Store
from tests.benchmarks import peers


def ours(samples, test, seed):
    settings = samples.usable(replace(Settings(), seed=seed))
    epochs = fit(samples, settings, silent).epochs
    return predict(refit(samples, settings, epochs, silent), samples, test).click


def lambdamart(samples, test, seed):
    shard = samples.shard

    def numbers(pages):
        of_pages = shard.pages["request_numbers"][pages].repeat(shard.sizes[pages], 0)
        return np.hstack([shard.lines(pages)["candidate_numbers"], of_pages])

    def dataset(pages):
        return lightgbm.Dataset(
            numbers(pages), shard.lines(pages)["labels"]["clicked"], group=shard.sizes[pages]
        )

    options = {"objective": "lambdarank", "eval_at": [10], "learning_rate": 0.05, "min_data_in_leaf": 100}
    options |= {"feature_fraction": 0.8, "seed": seed, "verbose": -1}
    stop = lightgbm.early_stopping(50, verbose=False)
    first = lightgbm.train(
        options, dataset(samples.training), 600, [dataset(samples.validation)], callbacks=[stop]
    )
    everything = dataset(np.r_[samples.training, samples.validation])
    return lightgbm.train(options, everything, max(first.best_iteration, 100)).predict(numbers(test))


def din(samples, test, seed):
    catalogue, shard, random = samples.catalogue, samples.shard, np.random.default_rng(seed)
    # An item's id, and its first token in each of up to three columns.
    firsts = np.unique(catalogue.column_fields, return_index=True)[1][:3]
    columns = [np.arange(len(catalogue)), *catalogue.tokens[: len(catalogue), firsts].T]
    fields = {f"field{n}": np.unique(column, return_inverse=True)[1] for n, column in enumerate(columns)}
    users = np.unique(shard.candidates["labels"]["user"])

    def inputs(pages):
        lines, past = shard.lines(pages), shard.pages["short_term_rows"][pages].repeat(shard.sizes[pages], 0)
        arrays = {"user": users.searchsorted(lines["labels"]["user"])}
        for name, ids in fields.items():
            arrays |= {name: ids[lines["candidate_rows"]], f"past_{name}": ids[past]}
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def epochs(pages):
        torch.manual_seed(seed)
        model = peers.din({name: int(ids.max()) + 1 for name, ids in fields.items()}, len(users))
        optimiser = torch.optim.Adam(model.parameters(), 1e-3, weight_decay=1e-5, fused=True)
        while True:
            model.train()
            for some in np.array_split(random.permutation(pages), math.ceil(len(pages) / 32)):
                clicked = torch.tensor(shard.lines(some)["labels"]["clicked"].astype(np.float32))
                optimiser.zero_grad()
                torch.nn.functional.binary_cross_entropy(model(inputs(some)), clicked).backward()
                optimiser.step()
            yield model.eval()

    @torch.no_grad()
    def scores(model, pages):
        return torch.cat(
            [model(inputs(some)) for some in np.array_split(pages, math.ceil(len(pages) / 64))]
        ).numpy()

    losses = []
    for model in epochs(samples.training):
        losses.append(
            metrics.listwise_loss(
                shard.lines(samples.validation)["labels"], scores(model, samples.validation)
            )
        )
        if losses[-1] > min(losses) or len(losses) == 8:
            break
    again = epochs(np.r_[samples.training, samples.validation])
    return scores([next(again) for _ in range(np.argmin(losses) + 1)][-1], test)


def click_rate(samples, test, seed):
    return samples.column("counts.click_rate", test)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--home", type=Path, required=True)
    parser.add_argument("--since", type=parse_time, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    rankers = {"dwellrank": ours, "LambdaMART": lambdamart, "DIN": din, "item click rate": click_rate}
    with (
        Store(server.Settings(home=options.home)) as store,
        read_log(store) as snapshot,
        snapshot.log.workspace() as folder,
    ):
        samples = Samples(snapshot.log, Settings(), options.since, folder, silent)
        test = samples.shard.between(options.since, math.inf)
        labels = samples.shard.lines(test)["labels"]
        print("| ranker | page AUC | NDCG@10 | against dwellrank |\n|---|---|---|---|")
        first = None
        for name, ranker in rankers.items():
            runs = np.array(
                [metrics.by_page(labels, ranker(samples, test, seed)) for seed in range(options.seeds)]
            )
            first = runs if first is None else first
            gap = metrics.difference((runs["ndcg"] - first["ndcg"]).mean(0), labels["user"][runs["row"][0]])
            cells = (
                name,
                f"{runs['auc'].mean():.4f}",
                f"{runs['ndcg'].mean():.4f}",
                "" if runs is first else str(gap),
            )
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
