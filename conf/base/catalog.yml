# Every dataset is versioned by run id: FILE/RUN_ID/FILE. docs/artifacts.md gives the columns.
# A run that scores on validation puts `validation_` before the names that mean the test split.

_intermediate: &intermediate
  type: popbias_pipeline.runtime.datasets.TableDataset
  versioned: true
  metadata: {kedro-viz: {layer: intermediate}}
_primary: &primary
  type: popbias_pipeline.runtime.datasets.TableDataset
  versioned: true
  metadata: {kedro-viz: {layer: primary}}
_feature: &feature
  type: popbias_pipeline.runtime.datasets.TableDataset
  versioned: true
  metadata: {kedro-viz: {layer: feature}}
_model_input: &model_input
  type: popbias_pipeline.runtime.datasets.ExamplesDataset
  versioned: true
  metadata: {kedro-viz: {layer: model_input}}
_models: &models
  type: popbias_pipeline.runtime.datasets.TableDataset
  versioned: true
  metadata: {kedro-viz: {layer: models}}
_model_output: &model_output
  type: popbias_pipeline.runtime.datasets.TableDataset
  versioned: true
  metadata: {kedro-viz: {layer: model_output}}
_evaluation: &evaluation
  type: popbias_pipeline.runtime.datasets.TableDataset
  versioned: true
  metadata: {kedro-viz: {layer: evaluation}}
_reporting: &reporting
  type: popbias_pipeline.runtime.datasets.TableDataset
  versioned: true
  metadata: {kedro-viz: {layer: reporting}}
_file: &file
  <<: *reporting
  type: popbias_pipeline.runtime.datasets.FileDataset
_plot: &plot
  <<: *reporting
  type: popbias_pipeline.runtime.datasets.PlotDataset

# Our reader over the `data` parameters. Any dataset that loads a DataFrame can replace it in
# conf/local/catalog.yml: see docs/kedro.md.
raw_log:
  type: popbias_pipeline.runtime.datasets.LogDataset
  metadata: {kedro-viz: {layer: raw}}

# What `kedro run --pipeline=audit` reads. Replace them in conf/local/catalog.yml: see docs/kedro.md.
audit_train: &audited
  type: pandas.ParquetDataset
  filepath: data/01_raw/train.parquet
  metadata: {kedro-viz: {layer: raw}}
audit_test: {<<: *audited, filepath: data/01_raw/test.parquet}
audit_lists: {<<: *audited, filepath: data/01_raw/lists.parquet}

interactions:
  <<: *intermediate
  filepath: data/02_intermediate/interactions.parquet

given_validation:
  <<: *intermediate
  filepath: data/02_intermediate/given_validation.parquet

dropped:
  <<: *intermediate
  filepath: data/02_intermediate/dropped.parquet

reading:
  <<: *intermediate
  filepath: data/02_intermediate/reading.parquet

items:
  <<: *intermediate
  filepath: data/02_intermediate/items.parquet

titles:
  <<: *intermediate
  filepath: data/02_intermediate/titles.parquet

item_groups:
  <<: *intermediate
  filepath: data/02_intermediate/item_groups.parquet

train:
  <<: *primary
  filepath: data/03_primary/train.parquet

test:
  <<: *primary
  filepath: data/03_primary/test.parquet

requests:
  <<: *primary
  filepath: data/03_primary/requests.parquet

cut:
  <<: *primary
  filepath: data/03_primary/cut.parquet

set_aside:
  <<: *primary
  filepath: data/03_primary/set_aside.parquet

rated:
  <<: *primary
  filepath: data/03_primary/rated.parquet

left_out:
  <<: *primary
  filepath: data/03_primary/left_out.parquet

popularity:
  <<: *feature
  filepath: data/04_feature/popularity.parquet

"{cell}.chosen_model":
  <<: *feature
  type: popbias_pipeline.runtime.datasets.CellDataset
  filepath: data/04_feature/{cell}/chosen_model.parquet

"{cell}.model_trials":
  <<: *feature
  filepath: data/04_feature/{cell}/model_trials.parquet

"{cell}.validation_weights":
  <<: *feature
  type: popbias_pipeline.runtime.datasets.WeightsDataset
  filepath: data/04_feature/{cell}/validation_weights.parquet

"{cell}.chosen_cell":
  <<: *feature
  type: popbias_pipeline.runtime.datasets.CellDataset
  filepath: data/04_feature/{cell}/chosen_cell.parquet

"{cell}.treatment_trials":
  <<: *feature
  filepath: data/04_feature/{cell}/treatment_trials.parquet

"{cell}.examples":
  <<: *model_input
  filepath: data/05_model_input/{cell}/examples.parquet

"{cell}.labelled_candidates":
  <<: *model_input
  type: popbias_pipeline.runtime.datasets.TableDataset
  filepath: data/05_model_input/{cell}/labelled_candidates.parquet

"{cell}.weights":
  <<: *models
  type: popbias_pipeline.runtime.datasets.WeightsDataset
  filepath: data/06_models/{cell}/weights.parquet

"{cell}.losses":
  <<: *models
  filepath: data/06_models/{cell}/losses.parquet

"{cell}.timing":
  <<: *models
  filepath: data/06_models/{cell}/timing.parquet

"{cell}.candidates":
  <<: *model_output
  type: popbias_pipeline.runtime.datasets.CandidatesDataset
  filepath: data/07_model_output/{cell}/candidates.parquet

"{cell}.prices":
  <<: *model_output
  filepath: data/07_model_output/{cell}/prices.parquet

"{cell}.recommendations":
  <<: *model_output
  filepath: data/07_model_output/{cell}/recommendations.parquet

"{cell}.metrics":
  <<: *evaluation
  filepath: data/08_reporting/{cell}/metrics.parquet

"{cell}.per_user":
  <<: *evaluation
  filepath: data/08_reporting/{cell}/per_user.parquet

"{cell}.per_item":
  <<: *evaluation
  filepath: data/08_reporting/{cell}/per_item.parquet

"{cell}.by_group":
  <<: *evaluation
  filepath: data/08_reporting/{cell}/by_group.parquet

"{cell}.by_popularity":
  <<: *evaluation
  filepath: data/08_reporting/{cell}/by_popularity.parquet

"{cell}.draws":
  <<: *evaluation
  filepath: data/08_reporting/{cell}/draws.parquet

"{cell}.pair_accuracy":
  <<: *evaluation
  filepath: data/08_reporting/{cell}/pair_accuracy.parquet

"{cell}.item_scores":
  <<: *evaluation
  filepath: data/08_reporting/{cell}/item_scores.parquet

references:
  <<: *evaluation
  filepath: data/08_reporting/references.parquet

summary:
  <<: *reporting
  filepath: data/08_reporting/summary.parquet

differences:
  <<: *reporting
  filepath: data/08_reporting/differences.parquet

item_results:
  <<: *reporting
  filepath: data/08_reporting/item_results.parquet

taste_results:
  <<: *reporting
  filepath: data/08_reporting/taste_results.parquet

group_results:
  <<: *reporting
  filepath: data/08_reporting/group_results.parquet

loss_curves:
  <<: *reporting
  filepath: data/08_reporting/loss_curves.parquet

sample_lists:
  <<: *reporting
  filepath: data/08_reporting/sample_lists.parquet

buried:
  <<: *reporting
  filepath: data/08_reporting/buried.parquet

table1:
  <<: *reporting
  filepath: data/08_reporting/table1.parquet

table2:
  <<: *reporting
  filepath: data/08_reporting/table2.parquet

table3:
  <<: *reporting
  filepath: data/08_reporting/table3.parquet

exposure_table:
  <<: *reporting
  filepath: data/08_reporting/exposure_table.parquet

# Of a run with a sweep.
curves: {<<: *reporting, filepath: data/08_reporting/curves.parquet}
at_equal_accuracy: {<<: *reporting, filepath: data/08_reporting/at_equal_accuracy.parquet}
curve_tests: {<<: *reporting, filepath: data/08_reporting/curve_tests.parquet}
curves_pdf: {<<: *file, filepath: data/08_reporting/curves.pdf}
at_equal_accuracy_tex: {<<: *file, filepath: data/08_reporting/at_equal_accuracy.tex}

# Named one by one: a pattern such as "{name}_plot" would catch datasets of your own.
table1_csv: {<<: *file, filepath: data/08_reporting/table1.csv}
table1_tex: {<<: *file, filepath: data/08_reporting/table1.tex}
table2_csv: {<<: *file, filepath: data/08_reporting/table2.csv}
table2_tex: {<<: *file, filepath: data/08_reporting/table2.tex}
table3_csv: {<<: *file, filepath: data/08_reporting/table3.csv}
table3_tex: {<<: *file, filepath: data/08_reporting/table3.tex}
exposure_table_csv: {<<: *file, filepath: data/08_reporting/exposure_table.csv}
exposure_table_tex: {<<: *file, filepath: data/08_reporting/exposure_table.tex}

bands_plot: {<<: *plot, filepath: data/08_reporting/bands.png}
long_tail_plot: {<<: *plot, filepath: data/08_reporting/long_tail.png}
trade_off_plot: {<<: *plot, filepath: data/08_reporting/trade_off.png}
exposure_plot: {<<: *plot, filepath: data/08_reporting/exposure.png}
true_positive_rate_plot: {<<: *plot, filepath: data/08_reporting/true_positive_rate.png}
scores_plot: {<<: *plot, filepath: data/08_reporting/scores.png}
losses_plot: {<<: *plot, filepath: data/08_reporting/losses.png}
who_pays_plot: {<<: *plot, filepath: data/08_reporting/who_pays.png}
hit_rate_plot: {<<: *plot, filepath: data/08_reporting/hit_rate.png}

report: {<<: *file, filepath: data/08_reporting/report.html}
