"""WebShop (Yao et al., 2022): in this process, or behind AgentGym's server."""
