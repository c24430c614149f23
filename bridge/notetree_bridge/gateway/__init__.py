"""The gateway of `serve --upstream`, which checks tokens and forwards requests to a remote store.

That store, like the canister behind Knowtation's hosted Hub, trusts the headers that it is sent.
"""
