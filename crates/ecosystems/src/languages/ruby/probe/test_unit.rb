# frozen_string_literal: true

module Donegate
  # Compares the faults that test-unit has collected before and after each test.
  module TestUnit
    class << self
      attr_accessor :journal #: Journal?
      # That of the outermost suite. Tests may run suites of their own.
      attr_accessor :result #: untyped
    end

    module Suite
      #: (untyped, *untyped) -> void
      def run(result, *, **)
        return super if TestUnit.journal

        journal = TestUnit.journal = Journal.new("test-unit")
        TestUnit.result = result
        Controls.check_runner(journal)
        super
        Controls.check_runner(journal)
        journal.finished = true
      end
    end

    module Case
      #: (untyped, *untyped) -> void
      def run(result, *, **)
        return super unless result.equal?(TestUnit.result)

        name = Donegate.name_method(self.class, method_name, local_name.delete_prefix("test: "))
        return unless Donegate.wanted?(name.first)

        known = result.faults.size
        TestUnit.journal.began(name)
        super
        faults = result.faults.drop(known).grep_v(::Test::Unit::Notification)
        failure = faults.grep(::Test::Unit::Failure).first || faults.grep(::Test::Unit::Error).first
        outcome = faults.empty? ? "passed" : "skipped"
        message = (failure || faults.first)&.message
        TestUnit.journal.test(name, failure ? "failed" : outcome, message, failure&.location)
        donegate_guard
      end

      private

      #: () -> void
      def donegate_guard
        return if self.class.instance_variable_defined?(:@donegate_guarded)

        self.class.instance_variable_set(:@donegate_guarded, true)
        spare = dup.tap { |it| it.instance_variable_set(:@_result, ::Test::Unit::TestResult.new) }
        Controls.check_assertions(TestUnit.journal, spare)
      end
    end

    Journal.expected ||= "test-unit"
    ::Test::Unit::TestSuite.prepend(Suite)
    ::Test::Unit::TestCase.prepend(Case)
  end
end
