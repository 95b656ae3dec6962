from executor.actions.notify import send


async def test_a_text_past_a_services_limit_arrives_whole_in_several_messages(inbox):
    await send([inbox.address], "report", "word " * 10_000)
    parts = [request.json["message"] for request in inbox.requests]
    assert len(parts) > 1 and sum(part.count("w") for part in parts) == 10_000
