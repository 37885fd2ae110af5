import time

from tests.encoder import tiny
from tests.examples_log.desk import Desk


def test_a_vector_is_erased_when_both_the_log_and_the_join_have_forgotten_its_document(tmp_path):
    encoder = str(tiny.write(tmp_path / "tiny"))
    limits = {"examples__max_age_days": 1e-6, "join__max_age_days": 1, "drift__detector": "none"}
    desk = Desk(tmp_path / "desk", features__encoder=encoder, **limits)

    def vectors():
        return desk.learner.served_by.head.ensemble.neighbours.snapshot()["vectors"].tolist()

    desk.run([{"id": "secret", "text": "t0w1 t1w5 t2w7", "label": "a", "time": "2020-01-01T00:00:00Z"}])
    [secret] = vectors()
    time.sleep(0.3)
    for month in (3, 4, 5):  # It takes 1,000 events to confirm that so much time has passed.
        later = {"text": "t3w1 t3w2", "time": f"2020-0{month}-01T00:00:00Z"}
        desk.run([later | {"id": f"{month}-{i}"} | ({"label": "b"} if i < 3 else {}) for i in range(400)])
    assert secret in vectors()
    desk("erase", "secret")
    assert secret not in vectors()
