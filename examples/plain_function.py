from proctor import EvalHarness, TestCase


def initials(name: str) -> str:
    return "".join(word[0].upper() for word in name.split())


cases = [TestCase("two-words", "large model", "LM"), TestCase("spaces", "  command  line interface ", "CLI")]
report = EvalHarness(initials).run_suite(cases)
print(report)
