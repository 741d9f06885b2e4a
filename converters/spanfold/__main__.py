from spanfold.cli.main import run

run()
