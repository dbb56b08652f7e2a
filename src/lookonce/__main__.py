from lookonce.cli.main import run

run()
