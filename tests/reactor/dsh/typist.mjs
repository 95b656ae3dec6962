// Stands in for DSH's input box, which the SDK lacks: types each line of `commands.txt` into a new conversation.

import { existsSync, readFileSync, writeFileSync } from "node:fs";

export const inject = ["commands"];

export function apply(ctx) {
  ctx.on("agent/created", async ({ agent }) => {
    if (!existsSync("commands.txt") || existsSync("answers.json")) return;
    const answers = [];
    for (const line of readFileSync("commands.txt", "utf8").split("\n")) {
      answers.push((await ctx.commands.execute(agent, line, [], new AbortController().signal)).result);
    }
    writeFileSync("answers.json", JSON.stringify(answers));
  });
}
