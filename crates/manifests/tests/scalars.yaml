# What YAML 1.1 and 1.2 disagree on. The real kubectl is asked to read this file too.
apiVersion: example.com/v1
kind: Values
metadata: {name: values}
booleans: [y, Y, yes, Yes, YES, on, On, ON, true, True, TRUE, n, N, no, No, NO, off, Off, OFF, false, False, FALSE]
words: [yEs, oN, tRUE, "yes", 'no', !!str on, nil, None, inf, nan, .git, -, +, e5, 0x, 1e, 1.2.3, 10m, 1:30, 2024-01-02]
nulls: [~, null, Null, NULL, "null"]
octals: [0644, 0o644, -0644, 007, 0, 00, 089, 0_644]
others: [0x1F, 0b101, 1_000, +5, 610.0, 1.30, 1e3, .5, -.5, 5., 9223372036854775807, !!int "12", !!float "1.5"]
keys: {1: a, true: b, no: c, 0x10: d}
dashes: [-, a -, "[a, -]", -]
empty:
text: |
  one	tab
   two
folded: >-
  one
  two
base: &base {a: 1, b: 2}
more: &more {b: 3, c: 4}
merged: {<<: *base, b: 9}
mergedLate: {b: 9, <<: *base}
mergedTwo: {<<: [*base, *more]}
alias: [*base, *base]
