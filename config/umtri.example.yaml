# Copy this to config/umtri.yaml in your vault, or name your file with `notetree check --vocabulary`.
# Each key replaces the same key of plugin/notetree_plugin/links/umtri.yaml, which explains them all.

# A type of our own.
types: {trunk: structure, limb: structure, twig: structure, leaf: object, vein: action, bud: object}

# We sell things, so "store" is no jargon here.
jargon: [controller, factory, handler, helper, manager, middleware, util, utils, wrapper]
