# Your own file. docs/reference/files.md has the details.
name: table

path: "" # required: a file, a Parquet directory, or an http(s) address
target: "" # required: the column to predict
task: auto # or regression, classification
log: [] # the target or inputs to take logarithms of
clip: auto # bound predictions, and try clipping outliers; or range, true, a fraction, false

# Columns
features: [] # the inputs to use; by default, all that are not identifiers or free text
drop: []
categorical: [] # numbers that are labels
ordinal: {} # categories with an order, as in {grade: [low, high]} or {grade: sorted}
weight: "" # a column of row weights
frequency: "" # a column with the number of observations that each row represents
exposure: "" # a column to which the expected target is proportional
positive: "" # of two classes, the one to find

# Test rows
seed: 0 # of the test split
test_size: 0.2 # the fraction of rows that is scored once, and chooses nothing
test_path: "" # or a file of them
test_column: "" # or those whose cell here is test_value
test_value: "true"

# Reading. Each auto is determined from the file.
missing: [] # further spellings of a missing value
missing_codes: true # a repeated outlier such as -999 or 9999-12-31 is missing
case_sensitive: auto # true keeps no and No apart, and false joins them
encoding: auto
separator: auto # one character, or comma, semicolon, tab, pipe or space
decimal: auto # point or comma
date_format: auto # dmy, mdy, ymd, or a pattern such as %d.%m.%Y
time_format: auto # clock for times of day, or h:mm or m:ss for durations
header: auto # the line of the column names, from 1, or none
sheet: auto # its name, or its number from 1
skip_lines: [] # damaged lines, from 1
skip_totals: true # rows that sum other rows
