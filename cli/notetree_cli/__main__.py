from notetree_cli.app import main

main()
