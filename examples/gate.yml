# Copy to .github/workflows/. It expects a committed baseline, made with
#   iclbench run --icl-preset=gate --icl-model=OLD --icl-task=data.csv --icl-out=baseline
# and iclbench in requirements.txt, as a git URL or the path of a wheel.
name: few-shot gate
on:
  workflow_dispatch:
    inputs:
      model:
        description: The candidate, as a model spec
        required: true
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install -r requirements.txt
      - name: Gate
        env:
          MODEL: ${{ inputs.model }}
        run: iclbench run --icl-compare=baseline --icl-model="$MODEL" --icl-out=candidate --junitxml=gate.xml
      - name: Summary
        if: always() && hashFiles('candidate/results.json') != ''
        run: iclbench compare baseline candidate --markdown >> "$GITHUB_STEP_SUMMARY" || true
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: iclbench
          path: candidate
