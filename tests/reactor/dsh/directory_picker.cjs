// The DSH that pip installs lacks one package of its web interface. This takes it from the tests' own packages.

const { registerHooks } = require("node:module");
const { pathToFileURL } = require("node:url");

const parentURL = pathToFileURL(`${process.env.TEST_NODE_MODULES}/`).href;

registerHooks({
  resolve: (name, context, next) =>
    next(name, name === "@deepseek-ai/dsh-host-directory-picker" ? { ...context, parentURL } : context),
});
