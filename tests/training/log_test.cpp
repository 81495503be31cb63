#include "weft/training/log.hpp"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <fstream>
#include <random>
#include <set>

#include "datasets/scratch.hpp"
#include "foreign_locale.hpp"
#include "system.hpp"
#include "weft/training/early_stopping.hpp"
#include "weft/training/progress.hpp"

namespace weft::test { namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::Not;

class LogTest : public testing::Test {
 protected:
  // The messages of each event file, in the order of the files' names.
  std::vector<std::vector<std::string>> events() const {
    std::set<std::string> paths;
    for (const auto& entry : std::filesystem::directory_iterator(folder_.path())) {
      if (entry.path().filename().string().starts_with("events.out.tfevents.")) paths.insert(entry.path().string());
    }
    std::vector<std::vector<std::string>> files;
    for (const std::string& path : paths) {
      const std::string bytes = contents_of(path);
      files.emplace_back();
      constexpr std::size_t header = 12, time = 9, checksum = 4;
      for (std::size_t at = 0, size = 0; at < bytes.size(); at += header + size + checksum) {
        std::memcpy(&size, bytes.data() + at, sizeof size);
        files.back().push_back(bytes.substr(at + header + time, size - time));
      }
    }
    return files;
  }

  static std::string scalar(char step) { return "\x10"s + step + "\x2A\x0A\x0A\x08\x0A\x01x\x15\0\0\0\x3F"s; }
  static std::string restart(char step) { return "\x10"s + step + "\x3A\x02\x08\x01"; }
  const std::string version_ = "\x10\0\x1A\x0D"s + "brain.Event:2";

  TemporaryFolder folder_;
  training::History history_;
};

TEST_F(LogTest, AppendsWhatIsNew) {
  training::Log log(folder_.path(), history_);
  history_.add("loss/train", 1, 0.25);
  history_.add("loss/train", 3, 1e-9);
  history_.add("lr", 2, 1234.5);
  log.write().check();
  history_.add("loss/validation", 3, NAN);
  log.write().check();
  log.write().check();
  EXPECT_EQ(contents_of(folder_ / "log.csv"),
            "step,name,value\n1,loss/train,0.25\n2,lr,1234.5\n3,loss/train,1e-09\n3,loss/validation,nan\n");
  EXPECT_THAT(contents_of(folder_ / "curves.svg"),
              AllOf(HasSubstr(">loss<"), HasSubstr(">validation<"), HasSubstr(">lr<")));
  ASSERT_EQ(events().size(), 1);
  EXPECT_EQ(events()[0].size(), 6);
}

TEST_F(LogTest, WritesTheSameInAnyLocale) {
  history_.add("x", 1000, 1234.5);
  history_.add("x", 20000, 0.25);
  training::write_svg(folder_ / "plain.svg", history_).check();
  EXPECT_EQ(training::write_svg(folder_ / "plain.PNG", history_).code(), ErrorCode::unsupported);
  const ForeignLocale locale;
  training::Log(folder_.path(), history_).write().check();
  EXPECT_EQ(contents_of(folder_ / "log.csv"), "step,name,value\n1000,x,1234.5\n20000,x,0.25\n");
  EXPECT_EQ(contents_of(folder_ / "curves.svg"), contents_of(folder_ / "plain.svg"));
}

TEST_F(LogTest, AResumedRunReplacesWhatCameAfterItsCheckpoint) {
  history_.add("x", 1, 0.5);
  training::History saved;
  training::Log first(folder_.path(), saved);
  saved = history_;
  saved.add("x", 2, 0.5);
  first.write().check();

  training::Log second(folder_.path(), history_);
  history_.add("x", 3, 0.5);
  second.write().check();
  EXPECT_EQ(contents_of(folder_ / "log.csv"), "step,name,value\n1,x,0.5\n3,x,0.5\n");
  EXPECT_THAT(events(), ElementsAre(ElementsAre(version_, restart(0), scalar(1), scalar(2)),
                                    ElementsAre(version_, restart(2), scalar(3))));

  history_ = {};
  history_.add("x", 1, 0.5);
  second.write().check();
  EXPECT_EQ(contents_of(folder_ / "log.csv"), "step,name,value\n1,x,0.5\n");
}

// TensorBoard's own writer frames a message of 26 bytes with this size and checksum.
TEST_F(LogTest, FramesEventsAsTensorBoardDoes) {
  EXPECT_EQ(detail::event_file_start(0).substr(0, 12), "\x1A\0\0\0\0\0\0\0"s + "\x12\x9B\xD8\x2D");
}

TEST_F(LogTest, NamesStayText) {
  for (const char* name : {"=1+1", " @a", "a,\"b\"", "two\nlines", "<script>&</text>", "bad\xFF\x01\xC2\x9B", "é/ü"}) {
    history_.add(name, 0, 1);
  }
  training::Log(folder_.path(), history_).write().check();
  EXPECT_EQ(contents_of(folder_ / "log.csv"),
            "step,name,value\n0,'=1+1,1\n0,' @a,1\n0,\"a,\"\"b\"\"\",1\n0,two lines,1\n0,<script>&</text>,1\n"
            "0,bad\uFFFD  ,1\n0,é/ü,1\n");
  training::write_svg(folder_ / "plot.svg", history_, {.title = "a < b"}).check();
  EXPECT_THAT(contents_of(folder_ / "plot.svg"),
              AllOf(HasSubstr(">&lt;script&gt;&amp;&lt;<"), HasSubstr(">a &lt; b<"), HasSubstr(">ü<"),
                    Not(HasSubstr("\xFF")), Not(HasSubstr("\x01"))));
}

TEST_F(LogTest, PlotsAnyValuesInASmallFile) {
  std::mt19937 random(1);
  const double odd[] = {0, 1, -1, 1 + 1e-15, 5e-324, 1e-300, 1e300, -1e300, 1.7e308, NAN, INFINITY};
  const std::int64_t steps[] = {0, 1, -5, 1000, INT64_MAX, INT64_MIN};
  for (int trial = 0; trial < 300; ++trial) {
    training::History history;
    for (auto count = random() % 4; count > 0; --count) {
      history.add("x", steps[random() % std::size(steps)], odd[random() % std::size(odd)]);
    }
    const std::string svg = detail::curves_as_svg(detail::curves_of(history), "");
    EXPECT_THAT(svg, AllOf(Not(HasSubstr("nan")), Not(HasSubstr("inf")), testing::SizeIs(testing::Lt(4000))));
  }

  for (int step = 0; step < 200000; ++step) history_.add("x", step, step == 77777 ? 50 : std::sin(step));
  EXPECT_THAT(detail::curves_as_svg(detail::curves_of(history_), ""),
              AllOf(HasSubstr(" 39.6"), testing::SizeIs(testing::Lt(16000))));  // the spike, near the top
}

TEST_F(LogTest, NamesAFolderThatCannotBeMade) {
  std::ofstream(folder_ / "file") << "text";
  EXPECT_THAT(training::Log(folder_ / "file/run", history_).write().message(), HasSubstr(folder_ / "file/run"));
}

TEST_F(LogTest, ProgressIsPlainLinesInAFile) {
  std::FILE* file = std::fopen((folder_ / "out").c_str(), "wb");
  training::Progress bar("epoch\r1", 200, {.unit = "images", .stream = file, .line_seconds = 0});
  ASSERT_TRUE(bar.advance(50));
  bar.show("loss 2");
  ASSERT_TRUE(bar.advance(150));
  bar.finish();
  std::fclose(file);
  const std::string rate = "  " A_DIGIT "+\\.?" A_DIGIT "* images/s  ";
  EXPECT_THAT(contents_of(folder_ / "out"),
              MatchesRegex(R"(epoch 1 \[####\.\.\.\.\.\.\.\.\.\.\.\.\] 25%)" + rate + "\\w+ left  loss 2\n" +
                           R"(epoch 1 \[################\] 100%)" + rate + "took \\w+\n"));
}

#ifndef _WIN32  // which has no pseudo-terminals of this kind
TEST(Progress, RedrawsOneLineOnATerminal) {
  const int screen = posix_openpt(O_RDWR | O_NOCTTY);
  ASSERT_TRUE(screen >= 0 && grantpt(screen) == 0 && unlockpt(screen) == 0);
  std::FILE* terminal = fdopen(open(ptsname(screen), O_WRONLY | O_NOCTTY), "w");
  {
    training::Progress bar("run", 10, {.stream = terminal});
    bar.show("first");
    bar.show("second");
  }
  std::fflush(terminal);
  std::string shown;
  for (char letter = 0; letter != '\n' && read(screen, &letter, 1) == 1;) shown += letter;
  EXPECT_THAT(shown, MatchesRegex("\rrun [^\n]*first\033\\[K\rrun [^\n]*second\033\\[K\r\n"));
  std::fclose(terminal);
  close(screen);
}
#endif

TEST(EarlyStopping, WaitsForALargeEnoughImprovement) {
  training::EarlyStopping stopping({.patience = 2, .min_delta = 0.1});
  EXPECT_TRUE(stopping.update(1));
  EXPECT_FALSE(stopping.update(0.95));
  EXPECT_TRUE(stopping.update(0.85));
  EXPECT_FALSE(stopping.update(NAN));
  EXPECT_FALSE(stopping.should_stop());
  EXPECT_FALSE(stopping.update(0.8));
  EXPECT_TRUE(stopping.should_stop());
  EXPECT_EQ(stopping.best(), 0.85);
}

}}  // namespace weft::test
