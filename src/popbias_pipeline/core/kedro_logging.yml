# Kedro reads this on import. Its default would print a notice from every worker.
version: 1
disable_existing_loggers: false
handlers:
  stderr: {class: logging.StreamHandler, stream: "ext://sys.stderr"}
root: {handlers: [stderr], level: WARNING}
