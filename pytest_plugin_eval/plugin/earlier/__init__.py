"""The plugin's earlier version, for `--eval-against`."""
