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

interactions:
  <<: *intermediate
  filepath: data/02_intermediate/interactions.parquet

dropped:
  <<: *intermediate
  filepath: data/02_intermediate/dropped.parquet

titles:
  <<: *intermediate
  filepath: data/02_intermediate/titles.parquet

train:
  <<: *primary
  filepath: data/03_primary/train.parquet

test:
  <<: *primary
  filepath: data/03_primary/test.parquet

popularity:
  <<: *feature
  filepath: data/04_feature/popularity.parquet

"{cell}.examples":
  <<: *model_input
  filepath: data/05_model_input/{cell}/examples.parquet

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

loss_curves:
  <<: *reporting
  filepath: data/08_reporting/loss_curves.parquet

sample_lists:
  <<: *reporting
  filepath: data/08_reporting/sample_lists.parquet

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

"{table}_csv":
  <<: *reporting
  type: popbias_pipeline.runtime.datasets.FileDataset
  filepath: data/08_reporting/{table}.csv

"{table}_tex":
  <<: *reporting
  type: popbias_pipeline.runtime.datasets.FileDataset
  filepath: data/08_reporting/{table}.tex

"{name}_plot":
  <<: *reporting
  type: popbias_pipeline.runtime.datasets.PlotDataset
  filepath: data/08_reporting/{name}.png

report:
  <<: *reporting
  type: popbias_pipeline.runtime.datasets.FileDataset
  filepath: data/08_reporting/report.html
