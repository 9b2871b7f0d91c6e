"""The seconds of one epoch of RecBole's LightGCN, for `lightgcn.py`, which runs this.

    python recbole_epoch.py FOLDER SETTINGS_AS_JSON

RecBole needs an older NumPy than we do, so it has an environment of its own.
"""

import json
import sys
import time

from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.model.general_recommender import LightGCN
from recbole.trainer import Trainer
from scipy import sparse


def main(folder, settings):
    sys.argv = sys.argv[:1]  # RecBole would read them as settings
    # RecBole 1.2 fills its graph by a method that SciPy has since dropped.
    sparse.dok_matrix._update = lambda matrix, entries: matrix._dict.update(entries)
    every_row = {"split": {"RS": [1, 0, 0]}, "order": "RO", "group_by": "user", "mode": "full"}
    given = json.loads(settings) | {"data_path": folder, "eval_args": every_row, "use_gpu": False}
    config = Config(LightGCN, "log", config_dict=given)
    batches, _, _ = data_preparation(config, create_dataset(config))
    trainer = Trainer(config, LightGCN(config, batches.dataset))
    start = time.perf_counter()
    trainer._train_epoch(batches, 0)
    print(len(batches), time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
