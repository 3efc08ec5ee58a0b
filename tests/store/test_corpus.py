import pickle

import pytest

from mass.errors import UserError
from mass.store.corpus import Corpus, CorpusWriter

SENTENCES = [[5, 6, 7, 2], [2], [9, 5, 2]]


def write(prefix, sentences=SENTENCES, vocab_size=10):
    with CorpusWriter(prefix, vocab_size) as writer:
        writer.write(Corpus.of(sentences[:1]))
        writer.write(Corpus.of(sentences[1:]))
    return prefix


@pytest.mark.parametrize("vocab_size", [10, 65_499, 70_000])
def test_fairseq_reads_what_we_write(tmp_path, vocab_size):
    from fairseq.data.indexed_dataset import MMapIndexedDataset

    sentences = [*SENTENCES, [vocab_size - 1, 2]]
    theirs = MMapIndexedDataset(str(write(tmp_path / "train.en", sentences, vocab_size)))
    assert [theirs[index].tolist() for index in range(len(theirs))] == sentences


@pytest.mark.parametrize("impl", ["mmap", "cached"])
@pytest.mark.parametrize("vocab_size", [10, 70_000])
def test_we_read_what_fairseq_writes(tmp_path, impl, vocab_size):
    import torch
    from fairseq.data.indexed_dataset import make_builder

    builder = make_builder(str(tmp_path / "train.en.bin"), impl, vocab_size)
    for sentence in SENTENCES:
        builder.add_item(torch.IntTensor(sentence))
    builder.finalize(str(tmp_path / "train.en.idx"))
    ours = Corpus.open(tmp_path / "train.en")
    assert [ours[index].tolist() for index in range(len(ours))] == SENTENCES
    assert ours.id_counts().tolist() == [0, 0, 3, 0, 0, 2, 1, 1, 0, 1]
    assert (ours.highest_id(), ours.counts_of(2, 4, 5, 70_000)) == (9, [3, 0, 2, 0])
    assert ours.starts_of().tolist() == [0, 4, 5]


def test_a_pickled_corpus_maps_its_files_again(tmp_path):
    packed = pickle.dumps(Corpus.open(write(tmp_path / "train.en", SENTENCES * 1000)))
    assert len(packed) < 1000
    assert pickle.loads(packed)[2].tolist() == SENTENCES[2]


@pytest.mark.parametrize("suffix", [".bin", ".idx"])
@pytest.mark.parametrize("kept", [0, 12, -2])
def test_a_truncated_file_is_refused(tmp_path, suffix, kept):
    write(tmp_path / "train")
    path = tmp_path / f"train{suffix}"
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(UserError, match=r"Cannot read .*train\.idx"):
        Corpus.open(tmp_path / "train")


def test_a_failed_write_leaves_no_index(tmp_path):
    with pytest.raises(KeyboardInterrupt), CorpusWriter(tmp_path / "train", 10):
        raise KeyboardInterrupt
    assert not (tmp_path / "train.idx").exists()
