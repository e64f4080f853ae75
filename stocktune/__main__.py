from stocktune.cli.main import main

main()
