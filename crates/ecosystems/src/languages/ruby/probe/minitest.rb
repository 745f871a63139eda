# frozen_string_literal: true

module Donegate
  # Listens to the reporter that passes results to all the others, so plugins may replace those.
  module Minitest
    class << self
      attr_accessor :journal #: Journal?

      # A spec's method is numbered by its place in the file, which is no part of its id.
      #: (Class, String) -> [String, String?]
      def name_of(owner, method)
        Donegate.name_method(owner, method, Donegate.text(method).sub(/\Atest_\d{4,}_/, ""))
      end
    end

    module Start
      #: () -> void
      def autorun
        Journal.expected = "minitest"
        super
      end

      #: (*untyped) -> untyped
      def run(*)
        return super if Minitest.journal

        journal = Minitest.journal = Journal.new("minitest")
        # After `exit(0)` minitest runs the tests that have loaded so far, as if they were all.
        quitter = Controls.source($!.backtrace_locations&.first&.path) if $!.is_a?(SystemExit)
        journal.control("#{quitter} calls exit", false) if quitter
        Controls.check_runner(journal)
        super.tap do
          Controls.check_runner(journal)
          Controls.check_assertions(journal, ::Minitest::Test.new("control"))
          journal.finished = true
        end
      end

      #: (Hash[Symbol, untyped]) -> void
      def init_plugins(options)
        # Rails has this option.
        options[:fail_fast] = false
        @donegate_listens ||= reporter.extend(Listener)
        super
      end
    end

    module Listener
      #: (untyped, String) -> void
      def prerecord(owner, method)
        # Two specs may have one name, so the class is kept for the result.
        if owner.is_a?(Class)
          ((@donegate_owners ||= {})[[owner.name, method]] ||= []) << owner
          Minitest.journal.began(Minitest.name_of(owner, method))
        end
        super
      end

      #: (untyped) -> void
      def record(result)
        title = result.respond_to?(:klass) ? result.klass : result.class.name
        owner = (@donegate_owners ||= {})[[title, result.name]]&.shift
        # A worker of Rails sends only names.
        owner ||= ::Minitest::Runnable.runnables.find { |it| it.name == title }
        name = owner ? Minitest.name_of(owner, result.name) : ["#{title}::#{result.name}", nil]
        failure = result.failures.find { |it| !it.is_a?(::Minitest::Skip) }
        outcome = result.failures.empty? ? "passed" : "skipped"
        message = (failure || result.failures.first)&.message
        Minitest.journal.test(name, failure ? "failed" : outcome, message, failure&.backtrace)
        donegate_guard(owner) if owner
        super
      end

      private

      #: (Class) -> void
      def donegate_guard(owner)
        return if (@donegate_guarded ||= {}).key?(owner)

        @donegate_guarded[owner] = true
        Controls.check_assertions(Minitest.journal, owner.allocate.tap { |it| it.assertions = 0 })
      end
    end

    module Filter
      #: () -> Array[String]
      def runnable_methods
        super.select { |it| Donegate.wanted?(Minitest.name_of(self, it).first) }
      end
    end

    ::Minitest.singleton_class.prepend(Start)
    ::Minitest::Test.singleton_class.prepend(Filter) unless FILTER.empty?
  end
end
