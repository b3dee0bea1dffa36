"""One file per finding. Each defines a `BENCHMARK`, whose claims become tests."""
