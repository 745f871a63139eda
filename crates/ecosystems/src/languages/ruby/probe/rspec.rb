# frozen_string_literal: true

module Donegate
  # Listens beneath the formatters, so that the user's own stay as they are.
  module RSpec
    UNTRUE = {
      "eq" => proc { expect(1).to eq(2) },
      "not_to" => proc { expect(1).not_to eq(1) },
      "eql" => proc { expect(1).to eql(2) },
      "be" => proc { expect(false).to be(true) },
      "be_nil" => proc { expect(1).to be_nil },
      "be_truthy" => proc { expect(nil).to be_truthy },
      "be_within" => proc { expect(1).to be_within(0.1).of(2) },
      "include" => proc { expect([]).to include(1) },
      "match" => proc { expect("a").to match(/b/) },
      "match_array" => proc { expect([1]).to match_array([2]) },
      "raise_error" => proc { expect {}.to raise_error(ArgumentError) },
    }.freeze

    class << self
      attr_accessor :journal #: Journal?
      # Tests of RSpec's extensions make configurations of their own.
      attr_accessor :configuration #: untyped
      # The spec file that is being loaded.
      attr_accessor :loading #: String?

      # RSpec describes an example that has no title by how it ran, so its line's text stands in.
      #: (untyped) -> [String, String?]
      def name_of(example)
        groups = example.example_group.parent_groups.reverse
        file = Donegate.in_project(groups.first.metadata[:absolute_file_path])
        title = example.metadata[:description].to_s
        title = line_of(example.metadata) if title.empty?
        titles = [*groups.map(&:description), title].map { |it| Donegate.text(it) }.reject(&:empty?)
        [[file, titles.join(" > ").gsub(/:0x\h{8,}/, "")].compact.join("::"), file]
      end

      #: (Hash[Symbol, untyped]) -> String
      def line_of(metadata)
        path = metadata[:absolute_file_path]
        lines = (@lines ||= {})[path] ||= File.file?(path) ? File.binread(path).lines : []
        lines[metadata[:line_number] - 1].to_s.strip
      end

      #: (Class) -> void
      def check_expectations(group)
        Controls.check_methods(journal, group)
        UNTRUE.each do |name, check|
          Controls.must_fail(journal, name) { group.new.instance_exec(&check) }
        end
        # Or the next example with no title is described by the last of these.
        ::RSpec::Matchers.clear_generated_description if defined?(::RSpec::Matchers)
      end
    end

    module Runner
      #: (*untyped) -> Integer
      def run(*)
        return super if RSpec.journal

        RSpec.journal = Journal.new("rspec")
        RSpec.configuration = @configuration
        @configuration.singleton_class.prepend(Configuration)
        @configuration.backtrace_exclusion_patterns << Regexp.new(Regexp.escape(__dir__))
        ::RSpec.singleton_class.prepend(Access)
        ::RSpec::Core::Reporter.prepend(Reporter)
        @configuration.filter_manager.extend(Filter) unless FILTER.empty?
        super
      end
    end

    # The settings can make every example pass, with `dry_run` or a hook.
    module Access
      %i[configure configuration world current_example].each do |name|
        define_method(name) do |&block|
          file = Controls.source(caller_locations(1, 1).first&.path)
          RSpec.journal.control("#{file} uses RSpec.#{name}", false) if file
          super(&block)
        end
      end
    end

    module Configuration
      #: () -> void
      def load_spec_files
        super
        # The files that did load can run. The exit status still shows the error.
        world.wants_to_quit = false if world.non_example_failure
      end

      private

      #: (String) -> void
      def load(file)
        RSpec.loading = Donegate.in_project(file)
        super
        RSpec.loading = nil
      end
    end

    module Filter
      #: (Array[untyped]) -> Array[untyped]
      def prune(examples)
        super.select { |it| Donegate.wanted?(RSpec.name_of(it).first) }
      end
    end

    module Reporter
      #: () -> bool
      def fail_fast_limit_met?
        !donegate_journal && super
      end

      #: (Integer, *untyped) -> void
      def start(count, *)
        @donegate_left = count
        Controls.check_runner(donegate_journal) if donegate_journal
        super
      end

      #: (untyped) -> void
      def example_started(example)
        donegate_journal&.began(@donegate_name = RSpec.name_of(example))
        super
      end

      #: (untyped) -> void
      def example_finished(example)
        return super unless donegate_journal

        result, error = example.execution_result, example.exception
        outcome = { passed: "passed", pending: "skipped" }.fetch(result.status, "failed")
        outcome = "passed_unexpectedly" if result.pending_fixed
        errors = error.respond_to?(:all_exceptions) ? error.all_exceptions : [error].compact
        message = errors.empty? ? result.pending_message : donegate_message(errors)
        donegate_journal.test(@donegate_name, outcome, message, errors.first&.backtrace)
        @donegate_left -= 1
        group = example.example_group
        RSpec.check_expectations(@donegate_group = group) if @donegate_group != group
        super
      end

      #: (Exception, String) -> void
      def notify_non_example_exception(error, _context)
        donegate_journal&.error(RSpec.loading, error)
        RSpec.loading = nil
        @donegate_stopped = true
        super
      end

      #: () -> void
      def finish
        return super unless donegate_journal

        Controls.check_runner(donegate_journal)
        RSpec.check_expectations(@donegate_group) if @donegate_group
        donegate_journal.finished = @donegate_left <= 0 || @donegate_stopped == true
        super
      end

      private

      #: () -> Journal?
      def donegate_journal
        RSpec.journal if @configuration.equal?(RSpec.configuration)
      end

      #: (Array[Exception]) -> String
      def donegate_message(errors)
        messages = errors.map do |error|
          message = Donegate.text(error.message).strip
          error.class.name.to_s.start_with?("RSpec::") ? message : "#{error.class}: #{message}"
        end
        messages.join("\n")
      end
    end

    ::RSpec::Core::Runner.prepend(Runner)
  end
end
