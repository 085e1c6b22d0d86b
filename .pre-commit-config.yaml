# The hook uses the tools of the active environment: pip install -e ".[dev]".
repos:
  - repo: local
    hooks:
      - id: lint
        name: format, lint and check types
        entry: bash .ci/lint --fix
        language: system
        pass_filenames: false
