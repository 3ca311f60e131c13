from pystan_mix.cli import main

main()
