from unconfound.cli import main

main()
