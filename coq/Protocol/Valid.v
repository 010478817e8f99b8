(** Every rule is valid: for some choice of the new events, one of its alternatives holds. *)

From Coq Require Import ZArith Bool List FMapPositive Lia Relations.
From Cuq Require Import Kernel.Safety Proof.GeneratorSound Proof.Pairs.
From Cuq Require Import Proof.SameValue Protocol.Warps Protocol.WarpRules.
From Cuq Require Export Protocol.Meaning.
Import ListNotations.
Local Open Scope Z_scope.

Section Valid.
  Context {k descriptions counters S} (given : set_up k descriptions counters S).
  Local Notation X := (run S).
  Local Notation G := (graph_of X).

  Let runs_ := executed _ _ _ _ given.

  (** * Rules about the events at hand *)

  Section Known.
    Context {W : world} (all_real : real S W).
    Local Notation says := (states S W).

    Lemma past_grows i j : po G (W i) (W j) ->
      exists more, past_of X (W j) = past_of X (W i) ++ act X (W i) :: more.
    Proof.
      intros (_ & _ & thread & sooner_).
      destruct (trace_around _ _ _ (action_of all_real i)) as (after & whole & length_).
      unfold past_of at 1. rewrite <- thread, whole, firstn_app, firstn_all2 by lia.
      destruct (index_of (W j) - _)%nat eqn:gap; [lia | simpl; eauto].
    Qed.

    Lemma past_length i : length (past_of X (W i)) = index_of (W i).
    Proof. now destruct (trace_around _ _ _ (action_of all_real i)) as (after & _ & length_). Qed.

    Lemma ordered_valid i j marks : Forall says (ordered i j marks).
    Proof.
      constructor; [intros order%(says_before given all_real); apply says_sooner, given; auto|].
      apply Forall_flat_map, Forall_forall. intros m _. repeat apply Forall_cons; [| | easy].
      - intros [same | [more grown]%past_grows]%(says_not_after given all_real); cbn [states value amount];
          [rewrite same; lia | rewrite grown; apply history_grows].
      - intros [[more grown]%(says_before given all_real)%past_grows here%says_bears]. cbn [states value amount].
        rewrite grown, <- past_length. apply history_visited. unfold marked. now rewrite here, Pos.eqb_refl.
    Qed.

    Lemma fixed_by_statement c m : faithful c m ->
      Forall (fun q => of_action q (performed m) = of_action q (sample (doing m))) fixed_quantities /\
      Forall (fun p => true_of_action p (performed m) = true_of_action p (sample (doing m))) fixed_properties.
    Proof.
      unfold faithful. destruct (performed m); try (intros ->; repeat constructor).
      - intros (a & access & -> & -> & _ & -> & _). rewrite (sample_access _ _ _ _ access). repeat constructor.
      - intros (x & [] & ? & ? & -> & -> & _); repeat constructor.
      - intros (? & -> & _). repeat constructor.
    Qed.

    Lemma equals_valid q i e : (forall t, e = Some t -> amount S q (W i) = seen_by S (W i) t) ->
      Forall says (equals q i e).
    Proof. destruct e; repeat constructor. simpl. auto. Qed.

    Lemma description_valid i : exists d, In d descriptions /\
      (is_arrival (act X (W i)) = true -> is_meeting (statement d) = true) /\ Forall says (fits_description d i).
    Proof.
      destruct (symbols_right _ _ _ _ given _ (all_real i))
        as (d & past & m & found & [same facts_ earlier_ later_] & [true_to all]%Forall_cons_iff & actions_ & action & _).
      rewrite (action_of all_real) in action. injection action as action.
      exists d. split; [assumption|]. unfold fits_description. rewrite same. split.
      { rewrite action. unfold faithful in true_to. destruct (performed m); try discriminate.
        now destruct true_to as (? & ? & ? & ? & -> & _). }
      destruct (fixed_by_statement _ _ true_to) as [quantities properties].
      pose proof (fun e t => two_states_eval _ _ _ _ (Const 0) _ _ e t later_ earlier_) as in_step.
      repeat (apply Forall_app; split); try apply equals_valid.
      - rewrite Forall_map. rewrite <- action in quantities. revert quantities. unfold fixed_quantities.
        now rewrite !Forall_cons_iff, !Forall_nil_iff.
      - rewrite Forall_map. rewrite <- action in properties. revert properties. unfold fixed_properties.
        rewrite !Forall_cons_iff, !Forall_nil_iff. cbn [states value is has]. intuition congruence.
      - intros t term%in_step. unfold seen_by. rewrite term. cbn [amount of_action]. rewrite action. symmetry.
        now apply terms_of_transition.
      - intros t term%in_step. unfold seen_by. rewrite term. cbn [amount of_action]. rewrite action. symmetry.
        now apply terms_of_transition.
      - intros t. cbn [amount of_action]. rewrite action. unfold faithful in true_to.
        destruct (doing m); try discriminate; intros term;
          [apply (term_of_eval _ _ _ _ _ _ _ earlier_) in term |
            apply (term_of_eval _ _ _ _ _ _ _ later_) in term];
          unfold seen_by; rewrite term; (destruct (performed m); try discriminate;
            [| now destruct true_to as (? & ? & ? & ? & ? & _) | now destruct true_to as (? & ? & _)]);
          destruct true_to as (? & [= <- _ <-] & _ & _ & _ & -> & values); apply values.
      - unfold warp_operands. rewrite same. unfold faithful in true_to.
        destruct (performed m) eqn:performs_; try (rewrite true_to; constructor).
        + destruct true_to as (? & access & _). now destruct (doing m).
        + destruct true_to as (? & [mask|] & ? & ? & -> & -> & _ & ->); [| constructor].
          apply Forall_app. split; apply equals_valid; intros t term%(term_of_eval _ _ _ _ _ _ _ earlier_);
            unfold seen_by; cbn [amount]; now rewrite term, action.
        + destruct true_to as (? & -> & _). constructor.
      - apply Forall_flat_map, Forall_forall.
        intros [[g| |] e] term%PositiveMap.elements_complete%earlier_; try constructor.
        simpl in term. rewrite ghosts_remember, actions_ in term by assumption.
        destruct g; apply equals_valid; intros t [= <-]; unfold seen_by; rewrite term; try reflexivity.
        rewrite history_clock. simpl. now rewrite past_length.
      - now apply Forall_map.
    Qed.

    Lemma describe_valid i which :
      Exists (Forall says) ([Not (selected which i)] ::
        map (fun d => fits_description d i) (filter (fun d => selects which (sample (statement d))) descriptions)).
    Proof.
      destruct (states_or_not S W (selected which i)) as [chosen |]; [right | left; now repeat constructor].
      destruct (description_valid i) as (d & found & _ & fit). apply Exists_map, Exists_exists. exists d.
      split; [| assumption].
      apply filter_In. split; [assumption|]. unfold fits_description in fit.
      apply Forall_app in fit as [quantities [properties _]%Forall_app].
      rewrite Forall_map, Forall_forall in quantities, properties. cbn [states value] in quantities.
      destruct which as [marks | b |]; cbn [selects selected] in *.
      - rewrite states_any, Exists_map, Exists_exists in chosen. destruct chosen as (m & listed & here).
        apply existsb_exists. exists m. rewrite Z.eqb_eq, <- quantities by (simpl; auto). auto.
      - destruct chosen as (writing & space & id).
        rewrite !andb_true_iff, !Z.eqb_eq, <- !quantities by (simpl; auto).
        repeat split; auto. lapply (properties Writes); [| simpl; auto]. cbn [states value is] in *.
        rewrite writing.
        now destruct (true_of_action _ _).
      - rewrite Z.ltb_lt, <- quantities by (simpl; auto 7). exact chosen.
    Qed.

    Lemma no_wrap_valid i s :
      In s counters -> says (bears (operation_at s) i) -> value_in (act X (W i)) <= written_in (act X (W i)).
    Proof.
      intros listed here%says_bears.
      pose proof (action_of all_real i) as action.
      destruct (act X (W i)) as [? kind | | ? [] | | | |]; try easy. injection here as ->.
      destruct (unwrapped _ _ _ _ given _ _ _ _ _ _ _ _ _ action listed). now destruct kind.
    Qed.
  End Known.

  (** * Rules that bring in events *)

  Variable W : world.
  Hypothesis all_real : real S W.

  Definition valid (options : list (list term)) : Prop :=
    exists x y, happens G x /\ happens G y /\ Exists (Forall (states S (joined x y W))) options.

  Lemma joined_real x y : happens G x -> happens G y -> real S (joined x y W).
  Proof. intros ? ? [|[|i]]; simpl; auto. Qed.

  (** Picks the events and the number of the alternative. *)
  Lemma valid_by x y n options : happens G x -> happens G y ->
    (real S (joined x y W) -> Forall (states S (joined x y W)) (nth n options [Num 0])) -> valid options.
  Proof.
    intros first second holds_. exists x, y. repeat split; auto.
    specialize (holds_ (joined_real _ _ first second)).
    destruct (nth_in_or_default n options [Num 0]) as [found | default]; [apply Exists_exists; eauto|].
    rewrite default in holds_. now apply Forall_inv in holds_.
  Qed.

  Local Notation as_is := (joined (W 0%nat) (W 0%nat) W).

  Lemma valid_as_is options : (real S as_is -> Exists (Forall (states S as_is)) options) -> valid options.
  Proof. exists (W 0%nat), (W 0%nat). auto 6 using joined_real. Qed.

  Lemma valid_unless premise options : (states S as_is premise -> valid options) ->
    valid ([Not premise] :: options).
  Proof.
    intros if_so. destruct (states_or_not S as_is premise) as [(x & y & ? & ? & ?)%if_so | no]; [exists x, y;
      auto|].
    apply valid_as_is. left. now repeat constructor.
  Qed.

  Lemma lifted_value x y t : value S (joined x y W) (relocate old t) = value S W t.
  Proof. now rewrite value_relocate. Qed.

  Lemma applied_value x y i t :
    value S (joined x y W) (applied i t) = value S (fun j => match j with O => joined x y W i |
      Datatypes.S j => W j end) t.
  Proof. unfold applied. rewrite value_relocate. apply value_frame. now intros []. Qed.

  Lemma latest_valid i m : valid (latest (old i) m).
  Proof.
    destruct (Z.le_gt_cases (history (past_of X (W i)) (stamp m)) 0) as [never | visited];
      [apply valid_as_is; left; now repeat constructor|].
    apply last_visit in visited as (earlier_ & a & later_ & split & here & stamped & counted & offset & value_).
    destruct (trace_around _ _ _ (action_of all_real i)) as (after & whole & length_).
    rewrite split, <- app_assoc in whole. rewrite split, app_length in length_.
    apply event_in in whole as [action past].
    set (x := Event _ _) in *. assert (real_x : happens G x) by (apply happens_action; eauto).
    assert (order : po G x (W i)) by (repeat split; auto; simpl in *; lia).
    assert (acts : act X x = a) by (unfold act; now rewrite action).
    pose proof (forwards _ _ _ _ given _ _ (or_introl order)).
    apply (valid_by x x 1); auto. intros _.
    repeat constructor; cbn [states value amount of_action apply_binary joined old new same bears sooner];
      rewrite ?acts, ?past; auto; try (simpl in *; lia).
    unfold marked in here. destruct (mark_of a); [| discriminate]. now apply Pos.eqb_eq in here as ->.
  Qed.

  Lemma whole_source_ordered w r : rf G w r -> is_whole_source S w r = true ->
    cell X w = cell X r /\ ordered_source X w r.
  Proof.
    intros read whole_. pose proof read as (p & offset & covered & reading & from).
    generalize (reads_have_sources _ (consistent_well_formed _ (ptx_allows _ _ runs_)) r _ _ reading covered).
    rewrite from. intros (different & writing & _).
    assert (real_ : real S (joined w r W)) by (apply joined_real; apply access_cell; auto).
    apply (whole_source_is_ordered given real_ new other); [now apply says_whole_source | assumption].
  Qed.

  Lemma origin_of r : (time S r < horizon S)%nat -> reads G r -> 0 < width_of (cell X r) ->
    untouched X r \/ exists w, supplies X (is_whole_source S) w r.
  Proof. apply (has_origin k X runs_); [apply given | apply given | apply whole_source_ordered]. Qed.

  Lemma supplier_happens w r : supplies X (is_whole_source S) w r -> happens G w.
  Proof. intros [writing _]. apply access_cell. auto. Qed.

  Lemma source_valid r : valid (alternatives k descriptions counters (Source r)).
  Proof.
    cbn [alternatives]. 
    destruct (states_or_not S as_is (traceable (old r))) as [(reading%says_reads & early_%says_early & wide) | no];
      [| apply valid_as_is; left; constructor; [now left | easy]].
    destruct (origin_of _ early_ reading wide) as [fresh | [w from]].
    - apply valid_as_is. left. constructor; [right | easy]. now apply states_all, (untouched_says given).
    - apply (valid_by w w 1); eauto using supplier_happens. intros all. now apply (supplies_says given all).
  Qed.

  Lemma continued w r : supplies X (is_whole_source S) w r -> happens G r ->
    states S (joined w r W) (continues new other) ->
    reads G w /\ is_whole_source S w r = true /\ morally_strong G w r.
  Proof.
    intros from real_r (?%says_reads & same & scoped). split; [assumption|].
    split; [apply (@says_whole_source S (joined w r W) new other); split; [| left]; assumption|].
    apply says_same_cell in same.
    now apply (supplies_strong given (joined_real w r (supplier_happens _ _ from) real_r) new other).
  Qed.

  Lemma since_valid r condition : valid (since k (old r) condition).
  Proof.
    pose (meets e := states S (fun j => match j with O => e | Datatypes.S j => W j end) condition).
    assert (applied_meets : forall x y i, states S (joined x y W) (applied i condition) <-> meets (joined x y W i))
      by (intros; unfold meets; now rewrite !states_value, applied_value).
    apply valid_unless. intros ((reading%says_reads & early_%says_early & wide) & writing%says_writes &
      met%applied_meets).
    cbn [joined old] in *. assert (leads : leads_to X (time S) (W r) (W r)) by (unfold leads_to, updates; auto).
    clear reading writing. revert leads met. generalize (W r) at 2 3.
    intros e. induction e as [e step] using (well_founded_induction (Wf_nat.well_founded_ltof _ (time S))).
    intros leads met. pose proof leads as ([reading _] & same & comes).
    destruct (access_cell X e) as [_ real_e]; [auto|].
    assert (found : forall x, real S (joined x e W) ->
      Forall (states S (joined x e W)) (applied other condition :: in_chain other (old r))).
    { intros x real_. constructor; [now apply applied_meets | now apply (leads_says given real_)]. }
    destruct (origin_of e) as [fresh | [w from]]; [destruct comes as [-> | []];
      lia | assumption | now rewrite same | |].
    - apply (valid_by e e 0); auto. intros real_. apply Forall_app.
      split; [auto | now apply (untouched_says given)].
    - pose proof (supplies_sooner given _ _ from) as sooner_.
      destruct (states_or_not S (joined w e W) (continues new other /\
        applied new condition)) as [[link again%applied_meets] | stops_].
      + destruct (continued _ _ from real_e link) as (? & whole_ & ?). destruct from as (? & _ & read & _).
        assert (observation G w e) by now apply t_step. destruct (whole_source_ordered _ _ read whole_) as [? _].
        apply (step w); [assumption | | assumption]. split; [now split|]. split; [congruence | right].
        destruct comes as [<- | []]; [auto | split; [eapply t_trans; eassumption | lia]].
      + apply (valid_by w e 1); eauto using supplier_happens. intros real_. constructor; [assumption|].
        apply Forall_app. split; [auto | now apply (supplies_says given real_)].
  Qed.

  Lemma tally_valid last direction stride number limit wanted :
    valid (tally k (old last) direction (relocate old stride) number (relocate old limit) (relocate old wanted)).
  Proof.
    apply valid_unless. intros ([reading%says_reads writing%says_writes] & early_%says_early & wide & bounds).
    cbn [states] in bounds. rewrite !lifted_value in bounds. cbn [value] in bounds.
    assert (member : forall e, leads_to X (time S) (W last) e -> happens G e) by (intros e [[] _];
      apply access_cell; auto).
    pose (linked w r := happens G r /\ states S (joined w r W) (continues new other)).
    destruct (chain_behind k X runs_ (time S) (horizon S) (forwards _ _ _ _ given) (no_early_race _ _ _ _ given)
                (is_whole_source S) whole_source_ordered linked)
      with (direction := direction) (stride := value S W stride) (last := W last)
      as [(e & leads & sooner_ & over) | (first & chain & distinct & all & leads & begins & bound)]; try easy.
    - intros w r (_ & _ & (p & offset & _ & real_r & _) & _). destruct (access_cell X r) as [_ ?]; [auto|].
      destruct (states_or_not S (joined w r W) (continues new other)); unfold linked; tauto.
    - intros w r from []. now apply continued.
    - apply (valid_by e e 2); auto. intros real_. constructor; [| now apply (leads_says given real_)].
      do 3 right. split; [now apply says_sooner|]. cbn [states value apply_binary]. now rewrite lifted_value.
    - rewrite Forall_forall in all.
      pose (numbered e := value S (fun j => match j with O => e | Datatypes.S j => W j end) number).
      destruct (pigeonhole numbered (value S W limit) (value S W wanted) chain distinct (proj2 bounds))
        as [few | [(e & found%all & odd) | (e & f & found%all & found'%all & different & equal)]].
      + assert (short : forall x, states S (joined x first W)
          (Num direction * Of Value (old last) <= Num direction * Of Value other + relocate old stride * (relocate
            old limit - Num 2))).
        { intros x. cbn [states value apply_binary]. rewrite !lifted_value. simpl amount. nia. }
        destruct begins as [fresh | (w & from & unlinked)].
        * apply (valid_by first first 0); auto. intros real_. constructor; [apply short|].
          apply Forall_app. split; [now apply (leads_says given real_) | now apply (untouched_says given)].
        * apply (valid_by w first 1); eauto using supplier_happens. intros real_. constructor; [apply short|].
          constructor; [intros link; apply unlinked; split; auto|].
          apply Forall_app. split; [now apply (leads_says given real_) | now apply (supplies_says given real_)].
      + apply (valid_by e e 2); auto. intros real_. constructor; [| now apply (leads_says given real_)].
        cbn [states]. rewrite !lifted_value, !applied_value. unfold numbered in odd. cbn [joined new value]. tauto.
      + apply (valid_by e f 3); auto. intros real_. constructor; [now intros same%(says_same_event given real_)|].
        constructor; [cbn [states]; now rewrite !applied_value|]. apply Forall_app.
        split; now apply (leads_says given real_).
  Qed.

  Lemma partner_valid w i s rank : valid (partner (old w) (old i) s (relocate old rank)).
  Proof.
    apply valid_unless. cbn [states]. rewrite !lifted_value. intros [passed ranked].
    destruct (barrier_partner k X runs_ (converges _ _ _ _ given) (W i) s (Thread 0 (block (thread_of (W i)))
      (value S W rank)))
      as (f & a & thread & action & outcome); auto.
    { destruct (is_launched given all_real i) as (_ & ? & _). now repeat split. }
    assert (real_f : happens G f) by (apply happens_action; eauto).
    assert (acts : act X f = a) by (unfold act; now rewrite action).
    assert (placed : Forall (states S (joined f f W)) [same BlockNumber new (old i);
      (Of Rank new = relocate old rank)%term]).
    { repeat constructor; cbn [states same]; rewrite ?lifted_value; simpl; now rewrite thread. }
    destruct outcome as [(here & count & own & met & order) | (-> & count & own & missed & order)];
      [apply (valid_by f f 0) | apply (valid_by f f 1)]; auto; intros real_; apply Forall_app; (split;
        [exact placed|]);
      repeat apply Forall_cons; try easy; try (apply says_bears; simpl; now rewrite acts).
    - apply says_sooner. destruct met as (g & _ & met & _). exact (awaited _ _ _ _ given _ _ _ _ met order).
    - intros known%(says_precedes given real_). apply (says_precedes given real_).
      apply cause_or_same_step with own; [apply cause_or_same_step with f|]; unfold synchronises; auto.
    - apply says_sooner. destruct (excused _ _ _ _ given _ _ _ missed order) as (gone & same & returned & ?).
      cbn [joined new old]. rewrite (returns_once k X runs_ f gone); congruence || assumption.
  Qed.

  Lemma unchanged_valid r r' : valid (alternatives k descriptions counters (Unchanged r r')).
  Proof.
    cbn [alternatives].
    destruct (states_or_not S as_is (traceable (old r) /\ traceable (old r') /\ same_cell (old r) (old r')))
      as [((reading%says_reads & early_%says_early & wide) & (reading'%says_reads & early'%says_early & wide') &
           same%says_same_cell) | no];
      [| apply valid_as_is; left; constructor; [now intros premise%no | easy]].
    cbn [joined old] in *.
    assert (written : forall w e, supplies X (is_whole_source S) w e -> cell X e = cell X (W r) ->
      valid (alternatives k descriptions counters (Unchanged r r'))).
    { intros w e from alike. apply (valid_by w w 1); eauto using supplier_happens. intros _.
      destruct from as (? & (p & offset & [-> _]%covers_cell & [place _]%covers_cell) & _).
      repeat apply Forall_cons; [now apply says_writes | apply says_same_place | easy]. cbn [joined new old]. now rewrite <- alike. }
    destruct (origin_of _ early_ reading wide) as [[_ bytes] | [w from]]; [| now apply (written w (W r))].
    destruct (origin_of _ early' reading' wide') as [[_ bytes'] | [w from]]; [| now apply (written w (W r'))].
    apply valid_as_is. left. constructor; [intros _ | easy]. apply (bytes_equal (width_of (cell X (W r)))).
    - now apply (act_sized k X runs_), reads_iff.
    - rewrite same. now apply (act_sized k X runs_), reads_iff.
    - intros i range. etransitivity; [now apply bytes|]. rewrite same in *. symmetry. now apply bytes'.
  Qed.

  Lemma neighbour_valid w a i what marks rank : NoDup marks ->
    valid (neighbour (old w) (old a) (old i) what marks (relocate old rank)).
  Proof.
    intros distinct. pose proof (joined_real _ _ (all_real 0%nat) (all_real 0%nat)) as real_. apply valid_unless.
    intros (kind & order%(says_before given real_) & low & high & warp & named).
    set (mask := amount S Mask (W a)). set (u := Thread 0 (block (thread_of (W a))) (value S W rank)).
    cbn [states value apply_binary warp_number] in low, high, warp. rewrite lifted_value in low, high, warp.
    assert (mine : comes_to X mask what (W a)) by now apply (arrives_comes k X runs_), (@says_group S W).
    set (goal := valid _).
    assert (counts : forall e, happens G e ->
      (total_visits marks (past_of X e) = Z.of_nat (turn X (Lanes mask what) e) ->
       arrives_in (Lanes mask what) (act X e) = listed marks (act X e) -> goal) -> goal).
    { intros e real_e next. destruct (marks_count (Lanes mask what) marks e distinct real_e) as [[] | (x & ? & stray)]; [auto|].
      apply (valid_by x x 0); auto. intros _. constructor; [| easy].
      pose proof (@says_group S (joined x x W) mask what new) as grouped.
      pose proof (@says_listed S (joined x x W) marks new) as named_. cbn [states same_group same value joined new old] in *.
      rewrite kind, named_. fold mask. rewrite grouped.
      destruct (arrives_in (Lanes mask what) (act X x)), (listed marks (act X x));
        [now destruct stray | now left | now right | now destruct stray]. }
    apply (counts _ (all_real a)). intros own _.
    destruct (came_or_missed k X runs_ mask what (W a) u mine) as [(f & thread & theirs & met) | [missed fewer]].
    - destruct (is_launched given all_real a) as (_ & ? & _). now repeat split.
    - repeat split; [easy|]. destruct named as [whole | bit%says_has_bit]; [| now rewrite lifted_value in bit].
      change (mask = Z.ones 32) in whole. rewrite whole. now apply Z.ones_spec_low, Z.mod_pos_bound.
    - pose proof theirs as (s & offer & lane & action). assert (real_f : happens G f) by (apply happens_action; eauto).
      apply (counts _ real_f). intros count is_listed. apply (valid_by f f 1); auto. intros all.
      repeat apply Forall_cons; [cbn [states same]; rewrite ?lifted_value; simpl; now rewrite thread .. | | | |].
      + apply says_sooner, (awaited _ _ _ _ given (Lanes mask what) f (W a)); [| assumption].
        apply (together_joins k X runs_); (assumption || apply given).
      + apply says_listed. cbn [joined new]. rewrite <- is_listed. unfold act. rewrite action. apply Logs.arrives_in_own.
      + cbn [states]. rewrite !visits_to_value. cbn [joined new old]. rewrite own, count. f_equal. symmetry. apply met.
      + now apply (exchanged_valid given all mask).
    - destruct (excused _ _ _ _ given _ _ _ missed order) as (f & thread & action & sooner_).
      assert (real_f : happens G f) by (apply happens_action; eauto).
      apply (counts _ real_f). intros count _. apply (valid_by f f 2); auto. intros all.
      repeat apply Forall_cons; [cbn [states same]; rewrite ?lifted_value; simpl; now rewrite thread .. | | | | easy].
      + now apply says_sooner.
      + apply says_bears. unfold act. cbn [joined new]. now rewrite action.
      + cbn [states]. rewrite !visits_to_value. cbn [joined new old]. specialize (fewer _ thread). lia.
  Qed.

  Theorem rule_valid r : valid (alternatives k descriptions counters r).
  Proof.
    destruct r as [condition | i | i | i which | i j about | i j marks | i m | r | | i j l | a b from from' |
      w r from
                  | | i s | w i j | w first write read last | | v w f g | | | |];
      auto using source_valid, unchanged_valid; cbn [alternatives];
        auto using latest_valid, since_valid, tally_valid, partner_valid, neighbour_valid, NoDup_nodup;
      apply valid_as_is; intros real_; auto using describe_valid, (received_valid given).
    { destruct (states_or_not S as_is (relocate old condition)); [left | right; left]; now repeat constructor. }
    all: try (destruct (existsb (Pos.eqb s) counters) eqn:listed; [| now left]); left; auto using ordered_valid.
    { apply Forall_map, one_thread_holds; [apply runs_ | apply (is_launched given real_)]. }
    { destruct (is_launched given all_real i) as (_ & ? & ?). repeat constructor; try easy; simpl; lia. }
    all: constructor; [| easy].
    - intros same%(says_same_event given real_). apply states_all, Forall_map, Forall_forall. intros t _.
      cbn [states]. now rewrite !applied_value, same.
    - intros [first%(says_observes given real_) second%(says_observes given real_)].
      apply (says_observes given real_). eapply t_trans; eassumption.
    - intros (?%says_writes & ?%says_writes & ?%says_same_cell & ?%says_early & ?%says_early & origins).
      apply (says_same_event given real_).
      destruct origins as [[first%says_fresh second%says_fresh] |
                           (first%says_feeds & second%says_feeds & same%(says_same_event given real_) &
                             whole_%says_whole_source & whole'%says_whole_source)];
        [| rewrite <- same in second, whole'];
        eapply (one_successor k X runs_ (time S) (horizon S) (forwards _ _ _ _ given) (no_early_race _ _ _ _ given));
          try eassumption; [easy|].
      intros ? [= <-]. split; apply whole_source_ordered; auto using reads_from_rf.
    - intros (writing%says_writes & same%says_same_cell & known%(says_precedes given real_) & different).
      rewrite (says_same_event given real_) in different || (cbn [states] in different;
        rewrite (says_same_event given real_) in different).
      pose proof (fun origin from => not_stale k X runs_ origin _ _ from writing same different known) as newer.
      split.
      + now intros (? & ? & _)%says_fresh%newer.
      + intros [(? & [= <-] & not_older)%says_feeds%newer [seen%(says_observes given real_) |
          [[|]%(says_precedes given real_) distinct]]];
          auto. now apply distinct, (says_same_event given real_).
    - apply existsb_exists in listed as (? & listed & <-%Pos.eqb_eq). exact (no_wrap_valid real_ _ _ listed).
    - intros reason. apply (says_precedes given real_).
      destruct reason as [[known order%(says_not_after given real_)] |
        [seen%(says_observes given real_) order%(says_before given real_)]].
      + assert (cause_or_same X (as_is (old w)) (as_is (old i)))
          by (destruct known as [?%(says_same_event given real_) | ?%(says_precedes given real_)];
            [now left | assumption]).
        destruct order as [<- | order]; eauto using cause_or_same_step.
      + right; right. eexists. split; [eassumption | apply t_step; auto].
    - intros (known%(says_precedes given real_) & release%(says_release given real_) & seen%(says_observes given
        real_) &
              acquire%(says_acquire given real_) & scoped & alike).
      apply (says_precedes given real_).
      destruct (event_eq_dec (as_is (old first)) (as_is (old last))) as [<- | different]; [assumption|].
      apply (cause_or_same_step _ _ _ _ known). right; left. split; [| eauto]. apply (mutual_strong given real_); auto.
      rewrite <- says_same_cell. cbn [states] in alike. tauto.
    - intros ([first fence]%(says_serialises real_) & [second _]%(says_serialises real_) & scoped &
              known%(says_precedes given real_) & known'%(says_precedes given real_)).
      assert (either : cause_or_same X (as_is (old v)) (as_is (old g)) \/
        cause_or_same X (as_is (old w)) (as_is (old f))).
      { destruct (event_eq_dec (as_is (old f)) (as_is (old g))) as [<- | different]; [now left|].
        destruct (sc_total _ (consistent_well_formed _ (ptx_allows _ _ runs_)) _ _ first second);
          [apply (mutual_strong given real_); auto | left | right]; eapply cause_or_same_step; unfold synchronises;
            eauto.
          }
      destruct either; [left | right]; now apply (says_precedes given real_).
  Qed.
End Valid.
