from covey.linux.descriptors import DescriptorBudget


def take_all(budget, source):
    return sum(budget.take(source) for _ in range(2000))


def test_each_greedy_source_leaves_a_share_for_the_next():
    budget = DescriptorBudget(768)
    assert [take_all(budget, source) for source in "abc"] == [576, 144, 36]
    assert budget.take("modest", 4)


def test_what_is_given_back_can_be_taken_again():
    budget = DescriptorBudget(100)
    budget.give_back("a", take_all(budget, "a"))
    assert not budget.take("b", 76)
    assert budget.take("b", 75)
