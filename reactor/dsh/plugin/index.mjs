// Reactor's plugin for DeepSeek Harness. It only carries messages: the daemon decides everything.

import { DeliveryLoop } from "./delivery.mjs";
import { Daemon } from "./daemon.mjs";
import { callerHeaders } from "./sessions.mjs";

export const name = "reactor";
export const inject = ["agents", "sessions", "tools"];

const AFTER_BUILT_IN_TOOLS = 5000;
const TEXT = { schema: { type: "string" }, render: (_args, text) => [{ type: "text", text }] };

export async function apply(ctx, config) {
  const daemon = new Daemon(config);
  // A DSH that Reactor runs in its sandbox cannot see the home, and must not start a second daemon.
  if (!daemon.canReadHome()) return ctx.logger.warn(`reactor: cannot read ${config.home}`);

  const ask = async (path, body, agent, signal) => {
    const reply = await daemon.call(path, { body, headers: callerHeaders(ctx, agent), signal, start: true });
    if (reply.is_error) throw new Error(reply.text);
    return reply.text;
  };

  let offered = false;
  const offerTools = async (start) => {
    if (offered) return;
    const { instructions, tools } = await daemon.call("/api/tools", { start });
    offered = true;
    for (const { name, description, inputSchema } of tools) {
      const execute = (args, { agent, signal }) => ask(`/api/tools/${name}`, args ?? {}, agent, signal);
      ctx.tools.register({ name, description, parameters: inputSchema, output: TEXT, execute });
    }
    ctx.inject(["systemPrompt"], ({ systemPrompt }) => {
      systemPrompt.section({ name, order: AFTER_BUILT_IN_TOOLS, text: instructions, interpolate: false });
    });
  };

  ctx.inject(["commands"], ({ commands }) => {
    commands.register({
      name: "cron",
      description: "Schedule prompts in this conversation with Reactor",
      input: { hint: "add | add-at | list | pause | resume | remove" },
      handler: ({ agent, rawInput, signal }) =>
        ask("/api/dsh/cron", { line: rawInput }, agent, signal).then(
          (text) => ({ kind: "success", text }),
          (error) => ({ kind: "error", text: error.message }),
        ),
    });
  });

  ctx.on("webserver/index-inject", (rows) => {
    if (!daemon.url) return;
    rows.push({ kind: "html", placement: "body", html: `<script src="${daemon.url}/widget.js" async></script>` });
  });

  await offerTools(true).catch((error) => ctx.logger.warn(`reactor: ${error.message}`));
  new DeliveryLoop(ctx, daemon).run(() => offerTools(false));
}
