from neurotrait.cli import main

main()
