"""Gates: tests of many cases. One is the `pass_rate` of a set, or a test that uses `eval_results`."""
