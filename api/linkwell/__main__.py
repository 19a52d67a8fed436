from linkwell.cli.main import main

main()
