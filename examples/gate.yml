# Copy to .github/workflows/, and set MODEL. It expects a committed baseline, made with
#   iclbench run --icl-preset=gate --icl-model=MODEL --icl-prompt=prompt.json --icl-task=data.csv --icl-out=baseline
# and iclbench in requirements.txt, as a git URL or the path of a wheel.
name: few-shot gate
on: pull_request
permissions:
  contents: read
  pull-requests: write
concurrency: # so that an older run can't overwrite a newer one's comment
  group: few-shot-gate-${{ github.event.pull_request.number }}
  cancel-in-progress: true
jobs:
  gate:
    runs-on: ubuntu-latest
    env:
      MODEL: HuggingFaceTB/SmolLM2-360M-Instruct
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
      - run: pip install -r requirements.txt
      - name: Gate
        run: iclbench run --icl-compare=baseline --icl-model="$MODEL" --icl-out=candidate --junitxml=gate.xml
      - name: Summary
        if: ${{ !cancelled() }}
        run: |
          iclbench compare baseline candidate --markdown > verdict.md || true
          if [ ! -s verdict.md ]; then
            echo "**Gate ERROR**: there is no verdict. The job's log says why." > verdict.md
          fi
          cat verdict.md >> "$GITHUB_STEP_SUMMARY"
      - name: Comment
        # A fork's pull request gets a read-only token, and has only the summary.
        if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.number }}
        run: |
          marker='<!-- iclbench gate -->'
          { echo "$marker"; cat verdict.md; } > comment.md
          issues="repos/$GITHUB_REPOSITORY/issues"
          gh api --paginate "$issues/$PULL_REQUEST/comments" > earlier.json
          id=$(jq --slurp --arg marker "$marker" \
            'add | map(select(.user.login == "github-actions[bot]" and (.body | startswith($marker)))) | .[0].id // empty' \
            earlier.json)
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "$issues/comments/$id" --field body=@comment.md
          else
            gh api --silent --method POST "$issues/$PULL_REQUEST/comments" --field body=@comment.md
          fi
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: iclbench
          path: candidate
