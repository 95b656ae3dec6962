// Brings due prompts into open conversations. The conversation's own log says what has arrived before.

import { setTimeout as sleep } from "node:timers/promises";
import { folderOf, isSubagent, isTooOld, sessionOf } from "./sessions.mjs";

const PAUSE_MS = 500;

export class DeliveryLoop {
  #ctx;
  #daemon;
  #busy = new Set();
  #change = new AbortController();
  #stopped = false;

  constructor(ctx, daemon) {
    this.#ctx = ctx;
    this.#daemon = daemon;
    for (const event of ["agent/created", "agent/disposed", "agent/status"]) {
      ctx.on(event, () => this.#change.abort());
    }
    ctx.effect(() => () => {
      this.#stopped = true;
      this.#change.abort();
    });
  }

  async run(beforeEachRound) {
    while (!this.#stopped) {
      const { signal } = (this.#change = new AbortController());
      try {
        await beforeEachRound();
        await this.#collect(signal);
      } catch {
        await sleep(signal.aborted ? 0 : PAUSE_MS, null, { ref: false });
      }
    }
  }

  // Only an idle conversation takes a prompt: DSH discards a queued one when it is stopped or closed.
  async #collect(signal) {
    const agents = this.#ctx.agents.list().filter((agent) => !isSubagent(agent));
    const open = new Map(agents.map((agent) => [sessionOf(agent.id), agent]));
    const body = {};
    for (const [session, agent] of open) body[session] = agent.status === "idle" && !this.#busy.has(agent);
    for (const message of await this.#daemon.call("/api/dsh/letters", { body, signal })) {
      this.#handle(open.get(message.session), message);
    }
  }

  /** A message whose receipt is lost is offered again. */
  async #handle(agent, message) {
    this.#busy.add(agent);
    try {
      const receipt = await this.#deliver(agent, message);
      const body = { session: message.session, id: message.id, receipt };
      if (receipt) await this.#daemon.call("/api/dsh/receipts", { body });
    } catch (error) {
      this.#ctx.logger.warn(`reactor: ${error.message}`);
      await sleep(PAUSE_MS, null, { ref: false });
    } finally {
      this.#busy.delete(agent);
      this.#change.abort();
    }
  }

  async #deliver(agent, message) {
    if (isTooOld(agent)) return "too-old";
    const isThisMessage = (event) => event.type === "user/message" && event.data.id === message.id;
    const hasArrived = () => agent.session.snapshotEvents().some(isThisMessage);
    if (message.text && !hasArrived()) {
      const call = message.workflow ? await this.#callFor(agent, message) : "";
      if (call === null) return "no-workflow";
      if (agent.status !== "idle") return null;
      const arrival = Promise.withResolvers();
      const stopListening = this.#ctx.on("session/event", (_, event) => isThisMessage(event) && arrival.resolve());
      try {
        agent.inbox.remove(message.id); // A crash may have left it there.
        // Not of the kind "user", which DSH trusts as a person's own words: a prompt can quote an event.
        const content = [{ type: "text", text: message.text + call }];
        agent.followup({ id: message.id, role: "user", content, source: { kind: "reactor" } });
        await Promise.race([arrival.promise, agent.whenIdle()]);
      } finally {
        stopListening();
      }
    }
    agent.inbox.remove(message.id);
    await this.#ctx.sessions.flush(agent.session);
    return hasArrived() ? "arrived" : "absent";
  }

  // DSH stores no workflows. A name can mean one that this conversation has run, or a skill.
  async #callFor(agent, { workflow: name, args }) {
    const earlier = agent.session.snapshotEvents().map(workflowOf).findLast((each) => each?.meta?.name === name);
    if (earlier) return JSON.stringify({ tool: "workflow", arguments: { ...earlier, args } });
    const skills = await this.#ctx.get("skills")?.list({ cwd: folderOf(this.#ctx, agent), scope: agent });
    return skills?.some((skill) => skill.name === name) ? JSON.stringify({ tool: "skill", arguments: { name } }) : null;
  }
}

function workflowOf({ type, data }) {
  try {
    return type === "tool/call" && data.name === "workflow" ? JSON.parse(data.arguments) : null;
  } catch {
    return null; // The model wrote the arguments.
  }
}
