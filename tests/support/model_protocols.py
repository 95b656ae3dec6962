"""How the scripted model writes a reply in each protocol, and reads a conversation."""

import json


def chat_messages(body):
    """The conversation of a request, in the form of chat completions where its own form is too different."""
    if "contents" in body:
        return [message for content in body["contents"] for message in _from_gemini(content)]
    return body.get("messages") or list(map(_from_responses, body["input"]))


def _from_responses(item):
    if item.get("type") in ("function_call_output", "custom_tool_call_output"):
        return {"role": "tool", "content": item["output"]}
    return {"role": "assistant", "content": None} | item


def _from_gemini(content):
    results = [
        part["functionResponse"]["response"] for part in content["parts"] if "functionResponse" in part
    ]
    yield from ({"role": "tool", "content": json.dumps(each, ensure_ascii=False)} for each in results)
    if len(results) < len(content["parts"]):
        yield {"role": "assistant" if content.get("role") == "model" else "user", "content": content["parts"]}


def _named_events(events):
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]


def _arguments_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _chat_completion(request, reply, usage, number):
    """The plain body, and the same as server-sent events."""
    calls = [
        {
            "id": f"call_{number}_{i}",
            "type": "function",
            "function": {"name": n, "arguments": _arguments_text(a)},
        }
        for i, (n, a) in enumerate(reply.calls)
    ]
    message = {"role": "assistant", "content": reply.text or None} | ({"tool_calls": calls} if calls else {})
    finish = "length" if reply.truncated else "tool_calls" if calls else "stop"
    head = {"id": f"chatcmpl-{number}", "created": 1_800_000_000, "model": request.body["model"]}
    counts = usage and {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
    tail = {"usage": counts} if counts else {}
    if request.path.startswith("/api/"):  # OpenRouter names the server that it chose.
        head["provider"] = "Scripted"
    choice = {"index": 0, "message": message, "finish_reason": finish}
    body = head | {"object": "chat.completion", "choices": [choice]} | tail

    chunk = head | {"object": "chat.completion.chunk"}
    delta = message | ({"tool_calls": [{"index": i} | c for i, c in enumerate(calls)]} if calls else {})
    chunks = [
        chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
    ]
    if tail and (request.body.get("stream_options") or {}).get("include_usage"):
        chunks.append(chunk | {"choices": []} | tail)
    return body, [*(f"data: {json.dumps(c)}\n\n" for c in chunks), "data: [DONE]\n\n"]


def _message(request, reply, usage, number):
    """The plain body, and the same as server-sent events."""
    blocks = [{"type": "text", "text": reply.text}] if reply.text else []
    blocks += [
        {"type": "tool_use", "id": f"toolu_{number}_{i}", "name": name, "input": arguments}
        for i, (name, arguments) in enumerate(reply.calls)
    ]
    reason = "max_tokens" if reply.truncated else "tool_use" if reply.calls else "end_turn"
    stop = {"stop_reason": reason, "stop_sequence": None}
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": request.body["model"]}

    def counts(**tokens):
        return {"usage": tokens} if usage else {}

    read, written = usage or (0, 0)
    body = head | {"content": blocks} | stop | counts(input_tokens=read, output_tokens=written)

    opening = head | {"content": []} | dict.fromkeys(stop) | counts(input_tokens=read, output_tokens=0)
    events = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty = {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": _arguments_text(block["input"])}
        events += [
            {"type": "content_block_start", "index": index, "content_block": block | empty},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    events += [
        {"type": "message_delta", "delta": stop} | counts(output_tokens=written),
        {"type": "message_stop"},
    ]
    return body, _named_events(events)


def _response(request, reply, usage, number):
    """The plain body, and the same as server-sent events."""
    content = [{"type": "output_text", "text": reply.text, "annotations": []}]
    message = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed"}
    output = [message | {"content": content}] if reply.text else []
    for i, (name, arguments) in enumerate(reply.calls):
        item = {
            "id": f"fc_{number}_{i}",
            "call_id": f"call_{number}_{i}",
            "name": name,
            "status": "completed",
        }
        if name == "exec":  # Codex's one tool takes JavaScript, and not JSON.
            output.append(item | {"type": "custom_tool_call", "input": arguments["code"]})
        else:
            output.append(item | {"type": "function_call", "arguments": _arguments_text(arguments)})
    body = {"id": f"resp_{number}", "object": "response", "created_at": 1_800_000_000, "status": "completed"}
    body |= {"model": request.body["model"], "output": output}
    if reply.truncated:
        body |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    if usage:
        body["usage"] = {"input_tokens": usage[0], "output_tokens": usage[1], "total_tokens": sum(usage)}

    opening = body | {"status": "in_progress", "output": [], "usage": None}
    events = [{"type": "response.created", "response": opening}]
    for index, item in enumerate(output):
        place, is_text = {"output_index": index}, item["type"] == "message"
        empty = item | {"content": []} if is_text else item
        events.append({"type": "response.output_item.added", "item": empty, **place})
        if is_text:
            delta = {"item_id": item["id"], "content_index": 0, "delta": reply.text}
            events.append({"type": "response.output_text.delta", **delta, **place})
        events.append({"type": "response.output_item.done", "item": item, **place})
    return body, _named_events([*events, {"type": f"response.{body['status']}", "response": body}])


def _generated_content(request, reply, usage, number):
    parts = [{"text": reply.text}] if reply.text else []
    parts += [{"functionCall": {"name": name, "args": arguments}} for name, arguments in reply.calls]
    finish = "MAX_TOKENS" if reply.truncated else "STOP"
    body = {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": finish}]}
    if usage:
        body["usageMetadata"] = {"promptTokenCount": usage[0], "candidatesTokenCount": usage[1]}
        body["usageMetadata"]["totalTokenCount"] = sum(usage)
    return body, [f"data: {json.dumps(body)}\r\n\r\n"]


def _converse(request, reply, usage, number):
    blocks = [{"text": reply.text}] if reply.text else []
    blocks += [
        {"toolUse": {"toolUseId": f"tooluse_{number}_{i}", "name": name, "input": arguments}}
        for i, (name, arguments) in enumerate(reply.calls)
    ]
    return {
        "output": {"message": {"role": "assistant", "content": blocks}},
        "stopReason": "max_tokens" if reply.truncated else "tool_use" if reply.calls else "end_turn",
        "usage": {"inputTokens": usage[0], "outputTokens": usage[1], "totalTokens": sum(usage)},
    }, []


PROTOCOLS = {
    "completions": _chat_completion,
    "messages": _message,
    "responses": _response,
    "generateContent": _generated_content,
    "streamGenerateContent": _generated_content,
    "converse": _converse,
}
