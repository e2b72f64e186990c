from acinar.cli.main import main

main()
