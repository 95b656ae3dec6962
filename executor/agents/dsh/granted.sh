# Read by bash before each command. DSH drops variables with names such as GH_TOKEN
# from its commands' environment, so those of agent.env travel under another name.
eval "$REACTOR_GRANTED"
unset REACTOR_GRANTED BASH_ENV
