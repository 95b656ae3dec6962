// Brings due prompts into open conversations. The conversation's own log says what has arrived before.

import { setTimeout as sleep } from "node:timers/promises";
import { folderOf, isSubagent, sessionOf } from "./seats.mjs";

const PAUSE_MS = 500;

export class Courier {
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
    for (const letter of await this.#daemon.call("/api/dsh/letters", { body, signal })) {
      this.#handle(open.get(letter.session), letter);
    }
  }

  /** A letter whose receipt is lost is offered again. */
  async #handle(agent, letter) {
    this.#busy.add(agent);
    try {
      const receipt = await this.#deliver(agent, letter);
      const body = { session: letter.session, id: letter.id, receipt };
      if (receipt) await this.#daemon.call("/api/dsh/receipts", { body });
    } catch (error) {
      this.#ctx.logger.warn(`reactor: ${error.message}`);
      await sleep(PAUSE_MS, null, { ref: false });
    } finally {
      this.#busy.delete(agent);
      this.#change.abort();
    }
  }

  async #deliver(agent, letter) {
    const isLetter = (event) => event.type === "user/message" && event.data.id === letter.id;
    const hasArrived = () => agent.session.snapshotEvents().some(isLetter);
    if (letter.text && !hasArrived()) {
      const call = letter.workflow ? await this.#callFor(agent, letter) : "";
      if (call === null) return "no-workflow";
      if (agent.status !== "idle") return null;
      const arrival = Promise.withResolvers();
      const stopListening = this.#ctx.on("session/event", (_, event) => isLetter(event) && arrival.resolve());
      try {
        agent.inbox.remove(letter.id); // A crash may have left it there.
        // Not of the kind "user", which DSH trusts as a person's own words: a prompt can quote an event.
        const content = [{ type: "text", text: letter.text + call }];
        agent.followup({ id: letter.id, role: "user", content, source: { kind: "reactor" } });
        await Promise.race([arrival.promise, agent.whenIdle()]);
      } finally {
        stopListening();
      }
    }
    agent.inbox.remove(letter.id);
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
