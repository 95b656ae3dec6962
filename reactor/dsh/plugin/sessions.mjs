// Which of Reactor's sessions a DSH agent speaks for.

export const sessionOf = (id) => `dsh:${id}`;

export const isSubagent = (agent) => agent.session.header.origin === "subagent";

export const folderOf = (ctx, agent) => ctx.get("workingDirectory")?.get(agent.session) ?? agent.session.header.cwd;

/** Before 0.1.2-rc.1, DSH cannot tell whether a prompt has arrived. It tells a plugin no version. */
export const isTooOld = (agent) => typeof agent.session.snapshotEvents !== "function";

/** A sub-agent soon ends, so its tasks go to the conversation that it works for. */
export function callerHeaders(ctx, agent) {
  if (!agent) throw new Error("Reactor's tools work only inside a conversation");
  if (isTooOld(agent)) throw new Error("Reactor needs DSH 0.1.2-rc.1 or later; update DSH");
  let id = agent.id;
  while (agent.id === id && isSubagent(agent)) {
    id = agent.session.header.parentSession;
    agent = ctx.agents.get(id) ?? agent;
  }
  const folder = folderOf(ctx, agent);
  return {
    "reactor-session": encodeURIComponent(sessionOf(id)),
    ...(folder && { "reactor-folder": encodeURIComponent(folder) }),
  };
}
