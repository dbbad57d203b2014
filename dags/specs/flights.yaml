# Every flight that left New York City in 2013, a day at a time. `make demo` and `make up` write the raw files.
name: flights
source:
  uri: ${TFR_OPS_DEMO_ROOT:-../../.demo/store}/raw/flights/{partition}/
  ignore: [year, month, day, hour, minute, arr_time, sched_arr_time, air_time, tailnum]
destination: ${TFR_OPS_DEMO_ROOT:-../../.demo/store}/datasets

features:
  carrier: string
  flight: int64
  origin: string
  dest: string
  distance: float32
  sched_dep_time: float32
  time_hour: timestamp
  # A cancelled flight has none of these.
  dep_time: {type: int64, optional: true}
  dep_delay: {type: float32, optional: true, default: 0}
  arr_delay: {type: float32, optional: true, default: 0}

transforms:
  - filter: dest NOT IN ('HNL', 'SJU', 'BQN', 'PSE', 'STT') # The mainland only.
  - derive: {late: "coalesce(arr_delay > 15, true)"}

splits: {by: [carrier, flight], fractions: {train: 0.8, eval: 0.2}}

validation:
  expectations:
    - {type: expect_column_values_to_be_between, kwargs: {column: distance, min_value: 1, max_value: 5000}}
    - {type: expect_column_values_to_be_in_set, kwargs: {column: origin, value_set: [EWR, JFK, LGA]}}

alerts: ["${TFR_OPS_DEMO_ALERT_URL:-}"]

airflow:
  schedule: "@daily"
  start_date: 2013-01-01
  approval: ${TFR_OPS_DEMO_APPROVAL:-false}
  watch: ${TFR_OPS_DEMO_WATCH:-false}
  tags: [demo]
